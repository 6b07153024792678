// The collectives on numbers, text and JSON, which travel as tensors.
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <muster/collectives/group.h>
#include <nlohmann/json.hpp>

#include <cstring>

#include "collectives/bytes.h"
#include "collectives/transport.h"

namespace muster::dist {
namespace {

using Json = nlohmann::json;

constexpr uint8_t kTensorSubtype = 'T';

// A view, through which a collective reads and writes the elements.
template <typename T>
at::Tensor viewOf(T* data, size_t count = 1) {
  return at::from_blob(data, {static_cast<int64_t>(count)}, c10::CppTypeToScalarType<T>::value);
}

at::Tensor viewOf(std::string& text) { return viewOf(reinterpret_cast<uint8_t*>(text.data()), text.size()); }

// A tensor's type, its number of dimensions and their sizes.
std::vector<int64_t> describe(const at::Tensor& tensor) {
  std::vector<int64_t> description{static_cast<int64_t>(tensor.scalar_type()), tensor.dim()};
  for (const int64_t size : tensor.sizes()) description.push_back(size);
  return description;
}

at::Tensor emptyLike(const std::vector<int64_t>& description, at::Device device) {
  return at::empty(at::IntArrayRef(description).slice(2),
                   at::TensorOptions(static_cast<at::ScalarType>(description[0])).device(device));
}

bool isNothing(const Value& value) {
  const auto* tensor = std::get_if<at::Tensor>(&value);
  return std::holds_alternative<std::monostate>(value) || (tensor != nullptr && !tensor->defined());
}

// The source's own value there, and on the others a placeholder of its kind.
Value shareKind(const Group& group, const Value& value, int source) {
  const bool sending = group.rank() == source;
  int64_t kind = isNothing(value) ? 0 : static_cast<int64_t>(value.index());
  group.broadcast(viewOf(&kind), source);
  for (const Value& placeholder :
       {Value(), Value(int64_t{0}), Value(0.0), Value(std::string()), Value(std::filesystem::path())}) {
    if (std::cmp_equal(placeholder.index(), kind)) return sending ? value : placeholder;
  }
  std::vector<int64_t> description = sending ? describe(std::get<at::Tensor>(value)) : std::vector<int64_t>();
  description.resize(group.broadcast(description.size(), source));
  group.broadcast(viewOf(description.data(), description.size()), source);
  return sending ? value : emptyLike(description, group.device());
}

}  // namespace

Json toJson(const at::Tensor& tensor) {
  if (!tensor.defined()) throw std::invalid_argument("the tensor is undefined");
  const std::vector<int64_t> description = describe(tensor);
  const size_t head = description.size() * sizeof(int64_t);
  std::vector<uint8_t> bytes(head + tensor.nbytes());
  std::memcpy(bytes.data(), description.data(), head);
  viewOf(bytes.data() + head, tensor.nbytes()).copy_(bytesOf(tensor.contiguous()));
  return Json::binary(std::move(bytes), kTensorSubtype);
}

at::Tensor tensorFromJson(const Json& value) {
  const auto check = [](bool good) {
    if (!good) throw std::invalid_argument("the JSON value is not a tensor that toJson made");
  };
  check(value.is_binary() && value.get_binary().subtype() == kTensorSubtype);
  const std::vector<uint8_t>& bytes = value.get_binary();
  std::vector<int64_t> description;
  while (description.size() < 2 || std::ssize(description) - 2 < description[1]) {
    const size_t offset = description.size() * sizeof(int64_t);
    check(offset + sizeof(int64_t) <= bytes.size());
    std::memcpy(&description.emplace_back(), bytes.data() + offset, sizeof(int64_t));
  }
  check(description[0] >= 0 && description[0] < static_cast<int64_t>(at::ScalarType::Undefined));
  at::Tensor tensor = emptyLike(description, at::kCPU);
  const size_t head = description.size() * sizeof(int64_t);
  check(head + tensor.nbytes() == bytes.size());
  std::copy_n(bytes.data() + head, tensor.nbytes(), static_cast<uint8_t*>(tensor.data_ptr()));
  return tensor;
}

template <typename T>
T Group::reduceNumber(T number, Op op) const {
  allReduce(viewOf(&number), op);
  return number;
}
template int64_t Group::reduceNumber(int64_t, Op) const;
template double Group::reduceNumber(double, Op) const;

template <typename T>
std::vector<T> Group::gatherNumber(T number) const {
  const at::Tensor all = allGather(viewOf(&number));
  return {all.const_data_ptr<T>(), all.const_data_ptr<T>() + all.numel()};
}
template std::vector<int64_t> Group::gatherNumber(int64_t) const;
template std::vector<double> Group::gatherNumber(double) const;

std::vector<std::string> Group::allGather(std::string_view text) const {
  std::string own(text);
  if (!connection_) return {own};
  std::vector<std::vector<int64_t>> shapes;
  for (const int64_t length : allGather(own.size())) shapes.push_back({length});
  std::vector<std::string> texts;
  for (const at::Tensor& bytes : allGatherWithShapes(viewOf(own), shapes)) {
    viewOf(texts.emplace_back(bytes.numel(), '\0')).copy_(bytes);
  }
  return texts;
}

// MessagePack keeps what JSON's text cannot: binary values, NaN, and strings that are not UTF-8.
std::vector<Json> Group::allGatherJson(const Json& value) const {
  const std::vector<uint8_t> packed = Json::to_msgpack(value);
  std::vector<Json> values;
  for (const std::string& bytes : allGather({reinterpret_cast<const char*>(packed.data()), packed.size()})) {
    values.push_back(Json::from_msgpack(bytes));
  }
  return values;
}

std::string Group::broadcast(std::string_view text, int source) const {
  std::string result(text);
  result.resize(broadcast(result.size(), source));
  broadcast(viewOf(result), source);
  return result;
}

Value Group::broadcastValue(const Value& value, int source, bool safeMode) const {
  if (!job_ || !member()) return value;
  checkRank("the source", source);
  Value result = safeMode ? shareKind(*this, value, source) : value;
  if (isNothing(result)) {
    throw std::invalid_argument(safeMode || rank_ == source
                                    ? "Source data can not be None"
                                    : "Argument safe_mode should be True if a rank that receives passes nothing");
  }
  if (const auto* tensor = std::get_if<at::Tensor>(&result)) broadcast(*tensor, source);
  if (auto* integer = std::get_if<int64_t>(&result)) broadcast(viewOf(integer), source);
  if (auto* real = std::get_if<double>(&result)) broadcast(viewOf(real), source);
  if (auto* text = std::get_if<std::string>(&result)) *text = broadcast(*text, source);
  if (auto* path = std::get_if<std::filesystem::path>(&result)) *path = broadcast(*path, source);
  return result;
}

void Group::barrierAfter(const std::function<void()>& action) const {
  std::exception_ptr own;
  std::string cause = "it threw something that is not a std::exception";
  try {
    action();
  } catch (const std::exception& error) {
    own = std::current_exception();
    cause = causeOf(error);
  } catch (...) {
    own = std::current_exception();
  }
  if (connection_) {
    const auto first = static_cast<int>(allReduce(own ? rank_ : size_, Op::Min));
    if (first == size_) return;
    cause = broadcast(cause, first);
    if (!own) throw Error("rank " + std::to_string(ranks_[first]) + " failed: " + cause);
  }
  if (own) std::rethrow_exception(own);
}

}  // namespace muster::dist
