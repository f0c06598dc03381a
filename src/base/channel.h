// Messages between this process and a child. Each is its length, as 8 little-endian bytes, and then its bytes.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace plugsmith {

class Channel {
 public:
  /// Two connected ends.
  static std::pair<Channel, Channel> pair();

  Channel(Channel&& other) noexcept : socket_(std::exchange(other.socket_, -1)) {}
  ~Channel() { close(); }

  int descriptor() const { return socket_; }
  void close();

  /// Sends a message. If the other end is gone, it is lost; the next `receive` tells.
  void send(std::string_view message) const;

  /// The next message, or nothing once the other end is gone.
  std::optional<std::string> receive() const;

 private:
  explicit Channel(int socket) : socket_(socket) {}

  int socket_;
};

}  // namespace plugsmith
