muster_library(muster_data
  SOURCES dataset.cpp metrics.cpp sample_order.cpp
  LINK muster_common)
