// c10d looks up the name of each socket's address, only for its log, which stalls the start for many seconds where DNS
// does not answer. This takes the place of the C library's function in the whole process, so it is a library apart.
#include <dlfcn.h>
#include <netdb.h>

extern "C" int getnameinfo(const sockaddr* address, socklen_t addressSize, char* host, socklen_t hostSize,
                           char* service, socklen_t serviceSize, int flags) {
  static const auto original = reinterpret_cast<decltype(&getnameinfo)>(::dlsym(RTLD_NEXT, "getnameinfo"));
  const unsigned numeric = (static_cast<unsigned>(flags) | unsigned{NI_NUMERICHOST}) & ~unsigned{NI_NAMEREQD};
  return original(address, addressSize, host, hostSize, service, serviceSize, static_cast<int>(numeric));
}
