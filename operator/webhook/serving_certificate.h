// What the webhook's server shows to the API server.
#pragma once

#include <string>

namespace muster::webhook {

struct ServingCertificate {
  std::string certificate;  // PEM.
  std::string key;          // PEM.

  bool operator==(const ServingCertificate&) const = default;
};

}  // namespace muster::webhook
