#include "runtime/driver/image.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace plugsmith::runtime {
namespace {

template <class T>
T take(const File& file, uint64_t offset) {
  T value{};
  std::memcpy(&value, file.read(offset, sizeof value).data(), sizeof value);
  return value;
}

std::string text_at(const std::string& table, size_t offset) { return offset < table.size() ? &table[offset] : ""; }

/// The section is a run of containers, each a run of entries.
void read_fat_binary(const File& file, const Elf64_Shdr& section, Image& image) {
  struct Container {
    uint32_t magic;
    uint16_t version;
    uint16_t header_bytes;
    uint64_t bytes;
  };
  struct Entry {
    uint16_t kind;
    uint16_t version;
    uint32_t header_bytes;
    uint64_t bytes;
    std::array<uint32_t, 3> other;
    int32_t architecture;
  };
  constexpr uint32_t kMagic = 0xba55ed50;
  constexpr uint16_t kPtx = 1;
  const uint64_t end = section.sh_offset + section.sh_size;
  for (uint64_t at = section.sh_offset; at + sizeof(Container) <= end;) {
    const auto container = take<Container>(file, at);
    const uint64_t next = at + (container.magic == kMagic ? container.header_bytes + container.bytes : 8);
    for (at += container.header_bytes; container.magic == kMagic && at + sizeof(Entry) <= std::min(next, end);) {
      const auto entry = take<Entry>(file, at);
      (entry.kind == kPtx ? image.ptx : image.machine_code).insert(entry.architecture);
      at += std::max<uint64_t>(entry.header_bytes + entry.bytes, sizeof entry);
    }
    at = next;
  }
}

void read_sections(const File& file, Image& image) {
  const auto header = take<Elf64_Ehdr>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) {
    return;
  }
  const auto section = [&](size_t index) {
    return take<Elf64_Shdr>(file, header.e_shoff + index * header.e_shentsize);
  };
  const auto contents = [&](const Elf64_Shdr& of) {
    return file.read(of.sh_offset, std::min(of.sh_size, file.size()));
  };
  const std::string names = contents(section(header.e_shstrndx));
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr own = section(index);
    if (text_at(names, own.sh_name) == ".nv_fatbin") {
      read_fat_binary(file, own, image);
    }
    const std::string strings = own.sh_type == SHT_DYNAMIC ? contents(section(own.sh_link)) : "";
    for (uint64_t at = 0; !strings.empty() && at < own.sh_size; at += sizeof(Elf64_Dyn)) {
      if (const auto entry = take<Elf64_Dyn>(file, own.sh_offset + at); entry.d_tag == DT_NEEDED) {
        image.needed.push_back(text_at(strings, entry.d_un.d_val));
      }
    }
  }
}

}  // namespace

std::string Image::find_needed(std::string_view start) const {
  const auto found = std::ranges::find_if(needed, [&](const std::string& name) { return name.starts_with(start); });
  return found != needed.end() ? *found : "";
}

bool Image::runs_on(int architecture) const {
  return (machine_code.empty() && ptx.empty()) || (!ptx.empty() && *ptx.begin() <= architecture) ||
         std::ranges::any_of(machine_code,
                             [&](int own) { return own / 10 == architecture / 10 && own <= architecture; });
}

std::string Image::code_text() const {
  std::vector<std::string> texts;
  std::ranges::for_each(machine_code, [&](int own) { texts.push_back(fmt::format("sm_{}", own)); });
  std::ranges::for_each(ptx, [&](int own) { texts.push_back(fmt::format("PTX for sm_{}", own)); });
  return fmt::format("{}", fmt::join(texts, ", "));
}

Image read_image(const fs::path& path) {
  Image image;
  try {
    read_sections(File::open(path), image);
  } catch (const Error&) {
    return {};
  }
  image.uses_cuda = !image.machine_code.empty() || !image.ptx.empty() || !image.find_needed("libcuda").empty();
  return image;
}

std::string empty_library(const std::string& name, const std::vector<std::string>& needed) {
  struct Layout {
    Elf64_Ehdr header;
    std::array<Elf64_Phdr, 3> segments;
    std::array<Elf64_Dyn, 9> dynamic;
    Elf64_Sym no_symbol;
    std::array<uint32_t, 4> hash;
  } file{take<Elf64_Ehdr>(File::open("/proc/self/exe"), 0), {}, {}, {}, {1, 1, 0, 0}};
  std::string strings = '\0' + name + '\0';
  std::array<Elf64_Dyn, 2> links{};  // An unused one ends the table.
  for (size_t index = 0; index < needed.size(); ++index) {
    links.at(index) = {DT_NEEDED, {strings.size()}};
    strings += needed[index] + '\0';
  }
  const uint64_t size = sizeof file + strings.size();
  const uint64_t dynamic = offsetof(Layout, dynamic);
  file.header.e_type = ET_DYN;
  file.header.e_phoff = offsetof(Layout, segments);
  file.header.e_phnum = file.segments.size();
  file.header.e_entry = file.header.e_shoff = file.header.e_shnum = file.header.e_shstrndx = 0;
  file.segments = {{{PT_LOAD, PF_R | PF_W, 0, 0, 0, size, size, 1 << 16},
                    {PT_DYNAMIC, PF_R | PF_W, dynamic, dynamic, dynamic, sizeof file.dynamic, sizeof file.dynamic, 8},
                    {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 16}}};
  file.dynamic = {{{DT_SONAME, {1}},
                   {DT_STRTAB, {sizeof file}},
                   {DT_STRSZ, {strings.size()}},
                   {DT_SYMTAB, {offsetof(Layout, no_symbol)}},
                   {DT_SYMENT, {sizeof(Elf64_Sym)}},
                   {DT_HASH, {offsetof(Layout, hash)}},
                   links[0],
                   links[1],
                   {DT_NULL, {0}}}};
  return std::string(reinterpret_cast<const char*>(&file), sizeof file) + strings;
}

}  // namespace plugsmith::runtime
