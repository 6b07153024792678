find_package(prometheus-cpp CONFIG REQUIRED)

# Local mode uses these too: it supervises agents as an agent supervises workers.
muster_library(muster_supervisor
  SOURCES launch/hardware.cpp metrics/nvml.cpp supervisor/line_splitter.cpp supervisor/process.cpp
          supervisor/supervisor.cpp
  LINK muster_protocol ${CMAKE_DL_LIBS})

muster_library(muster_agent
  SOURCES agent.cpp inputs/workspace.cpp launch/torch.cpp metrics/exporter.cpp metrics/process_usage.cpp
          metrics/worker_report.cpp rendezvous/control_server.cpp rendezvous/coordinator.cpp workers.cpp
  LINK muster_supervisor prometheus-cpp::pull)

add_executable(muster-agent main.cpp)
target_link_libraries(muster-agent PRIVATE muster_agent)
