// Requests to the Hub with libcurl, which also reads the proxy variables. The token goes only to the endpoint's own
// scheme, host and port, and no message holds it or a signed address.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>

#include "agent/trainer/hub/settings.h"

namespace muster::hub {

// The Hub did not give what was asked for.
struct HubError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The same, where another attempt may succeed.
struct TransientError : HubError {
  using HubError::HubError;
};

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // Names in lower case.

  // Empty if absent.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

// Follows redirects, but not the one to a file's storage, whose headers already describe the file.
Response head(const Settings& settings, const std::string& path, std::chrono::seconds connectTimeout);

// Follows all redirects, and gives `sink` the body if the status is 200.
Response get(const Settings& settings, const std::string& path, const std::function<void(std::string_view)>& sink);

std::string escapeSegment(std::string_view segment);

// The endpoint's scheme, host and port, without any password in it.
std::string endpointName(const Settings& settings);

}  // namespace muster::hub
