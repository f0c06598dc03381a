#include "runtime/driver/plugin.h"

#include <array>

namespace plugsmith::runtime {
namespace {

std::pair<const char*, size_t> facts_of(abi::FieldType type) {
  constexpr std::array<std::pair<const char*, size_t>, 11> kFacts = {{{"float16", 2},
                                                                      {"float32", 4},
                                                                      {"float64", 8},
                                                                      {"int8", 1},
                                                                      {"int16", 2},
                                                                      {"int32", 4},
                                                                      {"char", 1},
                                                                      {"dims", sizeof(abi::Dims)},
                                                                      {"unknown", 1},
                                                                      {"bfloat16", 2},
                                                                      {"int64", 8}}};
  const auto index = static_cast<size_t>(type);
  return index < kFacts.size() ? kFacts.at(index) : std::pair("8 bits or fewer", size_t{1});
}

}  // namespace

const char* name_of(abi::FieldType type) { return facts_of(type).first; }
size_t size_of(abi::FieldType type) { return facts_of(type).second; }

}  // namespace plugsmith::runtime
