// Preloaded into the command, this makes one of its calls go wrong, for test_hard_use.py. Only paths that start with
// $MISHAP_UNDER count. $MISHAP_KILL kills the process group at that rename, counted from 1, and $MISHAP_ROOM is how
// many bytes the disk has left.
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cerrno>
#include <string>

namespace {

const pid_t kGroup = getpgrp();

long setting(const char* name) { return getenv(name) != nullptr ? atol(getenv(name)) : -1; }
bool is_watched(const char* path) { return strstr(path, getenv("MISHAP_UNDER")) == path; }

void count_rename(const char* path) {
  static long left = setting("MISHAP_KILL");
  if (is_watched(path) && --left == 0) {
    kill(-kGroup, SIGKILL);
  }
}

bool is_full(int descriptor, size_t bytes) {
  static long room = setting("MISHAP_ROOM");
  char path[4096] = {};
  if (room < 0 || readlink(("/proc/self/fd/" + std::to_string(descriptor)).c_str(), path, sizeof path - 1) < 0 ||
      !is_watched(path)) {
    return false;
  }
  room = bytes > static_cast<size_t>(room) ? 0 : room - static_cast<long>(bytes);
  errno = room == 0 ? ENOSPC : errno;
  return room == 0;
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

extern "C" {

int rename(const char* from, const char* to) noexcept {
  count_rename(to);
  return REAL(rename)(from, to);
}

int renameat2(int here, const char* from, int there, const char* to, unsigned flags) noexcept {
  count_rename(to);
  return REAL(renameat2)(here, from, there, to, flags);
}

ssize_t write(int descriptor, const void* data, size_t bytes) {
  return is_full(descriptor, bytes) ? -1 : REAL(write)(descriptor, data, bytes);
}

ssize_t pwrite(int descriptor, const void* data, size_t bytes, off_t offset) {
  return is_full(descriptor, bytes) ? -1 : REAL(pwrite)(descriptor, data, bytes, offset);
}
}
