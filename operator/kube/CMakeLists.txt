muster_library(muster_kube
  SOURCES work_queue.cpp
  LINK muster_common Threads::Threads)
