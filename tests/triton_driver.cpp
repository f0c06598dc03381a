// A CUDA driver that runs nothing. It appends each launch to $LAUNCH_LOG as a line of JSON, and writes the cubin that
// it was given beside that. $GPU is its compute capability and its shared memory, as "90 232448".
#include <elf.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>

namespace {

struct Kernel {
  const char* cubin;
  std::string name = {};
  int shared_bytes = 0;
};

size_t size_of(const char* cubin) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(cubin);
  return std::max(header->e_shoff + size_t{header->e_shnum} * header->e_shentsize,
                  header->e_phoff + size_t{header->e_phnum} * header->e_phentsize);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these names are CUDA's.
extern "C" {

int cuCtxGetDevice(int* device) {
  *device = 0;
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  int architecture = 0;
  int shared_bytes = 0;
  std::istringstream(std::getenv("GPU")) >> architecture >> shared_bytes;
  *value = attribute == 75 ? architecture / 10 : attribute == 76 ? architecture % 10 : shared_bytes;
  return 0;
}

int cuLibraryLoadData(Kernel** library, const char* cubin) {
  *library = new Kernel{cubin};
  return 0;
}

int cuLibraryGetKernel(Kernel** kernel, Kernel* library, const char* name) {
  *kernel = library;
  library->name = name;
  return 0;
}

int cuKernelSetAttribute(int /*attribute*/, int value, Kernel* kernel) {
  kernel->shared_bytes = value;
  return 0;
}

int cuLaunchKernel(const Kernel* kernel, int x, int y, int z, int threads, int /*rows*/, int /*planes*/,
                   int shared_bytes, void* /*stream*/, const uint64_t* const* parameters) {
  const std::string path = std::getenv("LAUNCH_LOG");
  std::ofstream(path + ".cubin").write(kernel->cubin, static_cast<std::streamsize>(size_of(kernel->cubin)));
  std::ofstream log(path, std::ios::app);
  log << R"({"name": ")" << kernel->name << R"(", "grid": [)" << x << ", " << y << ", " << z << R"(], "threads": )"
      << threads << R"(, "shared": )" << shared_bytes << R"(, "parameters": [)" << *parameters[0];
  for (int index = 1; index < 12; ++index) {
    log << ", " << *parameters[index];
  }
  log << "]}\n";
  return shared_bytes > kernel->shared_bytes ? 1 : 0;
}
}
// NOLINTEND(readability-identifier-naming)
