muster_library(muster_trainer_options
  SOURCES trainer_option_table.cpp trainer_option_values.cpp trainer_options.cpp
  LINK muster_common)
