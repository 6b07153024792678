#include "api/status.h"

#include "common/record.h"

namespace muster::api {

Json encodeStatus(const Status& status) { return encode(status); }

Status decodeStatus(const Json& status) { return decode<Status>(status); }

}  // namespace muster::api
