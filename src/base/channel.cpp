#include "base/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace plugsmith {
namespace {

/// Repeats `step(done)`, a send or a receive, until all the bytes have moved.
template <class Step>
bool transfer(size_t bytes, Step step) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = step(done);
    if (count > 0) {
      done += count;
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

bool send_all(int socket, const void* data, size_t bytes) {
  return transfer(bytes, [&](size_t done) {
    return send(socket, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
  });
}

bool receive_all(int socket, void* data, size_t bytes) {
  return transfer(bytes, [&](size_t done) { return recv(socket, static_cast<char*>(data) + done, bytes - done, 0); });
}

}  // namespace

std::pair<Channel, Channel> Channel::pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw Error("cannot connect to a child process: {}", std::strerror(errno));
  }
  return {Channel(ends[0]), Channel(ends[1])};
}

void Channel::close() {
  if (socket_ >= 0) {
    ::close(std::exchange(socket_, -1));
  }
}

void Channel::send(std::string_view message) const {
  const uint64_t length = message.size();
  if (send_all(socket_, &length, sizeof length)) {
    send_all(socket_, message.data(), length);
  }
}

std::optional<std::string> Channel::receive() const {
  uint64_t length = 0;
  if (!receive_all(socket_, &length, sizeof length)) {
    return std::nullopt;
  }
  std::string message(length, '\0');
  return receive_all(socket_, message.data(), length) ? std::optional(std::move(message)) : std::nullopt;
}

}  // namespace plugsmith
