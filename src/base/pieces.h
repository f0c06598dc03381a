// Bytes that may be too many to hold.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>

namespace plugsmith {

/// Gives a part of them. For a tensor, that is whole elements.
using ReadPart = std::function<std::string(uint64_t offset, uint64_t bytes)>;

/// Calls `visit(piece, offset)` for each 4 MB in turn.
template <class Visit>
void for_each_piece(const ReadPart& read, uint64_t bytes, const Visit& visit) {
  constexpr uint64_t kPiece = 4 << 20;
  for (uint64_t offset = 0; offset < bytes; offset += kPiece) {
    visit(read(offset, std::min(kPiece, bytes - offset)), offset);
  }
}

}  // namespace plugsmith
