find_package(Boost 1.74 CONFIG REQUIRED)
muster_library(muster_protocol
  SOURCES dialer.cpp job_link.cpp messages.cpp sockets.cpp tls_channel.cpp
  LINK muster_status Boost::headers OpenSSL::SSL Threads::Threads)
# Boost 1.74's coroutine support does not compile as C++20 with g++ 12.
target_compile_definitions(muster_protocol PUBLIC BOOST_ASIO_DISABLE_CO_AWAIT)
