find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

muster_library(muster_data
  SOURCES data_folder.cpp dataset.cpp digest.cpp glue.cpp json_file.cpp labels.cpp metrics.cpp records.cpp task.cpp
          text_file.cpp tokenizer.cpp tokenizer_files.cpp unicode.cpp user_files.cpp
  LINK muster_common muster_trainer_options OpenSSL::Crypto ${UTF8PROC_LIBRARY})
