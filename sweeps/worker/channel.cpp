#include "sweeps/worker/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

namespace ulpwise {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TargetOptions, device, wraps_device, wave_size, matrix_unit,
                                   order_seed, defect)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, target, name, arch, index, count, wave_size,
                                   versions, unguarded)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PluginFacts, name, op, target, files, answer)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Workspace, bytes, zeroed_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cause, name, evidence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Region, name, start, bytes)

void to_json(nlohmann::json& json, const Placement& placement) {
  std::vector<std::uint8_t> generator(placement.generator ? sizeof(Generator) : 0);
  if (placement.generator) std::memcpy(generator.data(), &*placement.generator, generator.size());
  json = {placement.strides, placement.misaligned, placement.replaces,
          nlohmann::json::binary(generator)};
}

void from_json(const nlohmann::json& json, Placement& placement) {
  placement = {json.at(0), json.at(1), json.at(2)};
  if (const auto& generator = json.at(3).get_binary(); !generator.empty())
    std::memcpy(&placement.generator.emplace(), generator.data(), sizeof(Generator));
}

namespace {

using Json = nlohmann::json;

// Calls `move(bytes done so far)` until all are done. False at an end or an error.
template <typename Move>
bool move_all(std::size_t bytes, Move move) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = move(done);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    if (count > 0) done += count;
  }
  return true;
}

// The tensors of one message, one after another from the start of the shared memory. One that two
// launches share crosses once.
class TensorStream {
 public:
  explicit TensorStream(int memory) : memory_(memory) {}

  // Of those that do not cross, the other end gets the type and the shape.
  template <typename Crosses>
  Json put(const Tensors& tensors, Crosses crosses) {
    Json all = Json::array();
    for (const auto& [name, tensor] : tensors) {
      std::int64_t number = -1;
      if (crosses(name) && tensor.data() != nullptr) {
        const auto is_same = [&, &tensor = tensor](const Tensor& other) {
          return other.data() == tensor.data() && other.type() == tensor.type() &&
                 other.shape() == tensor.shape() && other.strides() == tensor.strides();
        };
        number = std::ranges::find_if(crossed_, is_same) - crossed_.begin();
        if (number == std::ssize(crossed_)) {
          transfer(tensor.is_row_major() ? tensor : tensor.clone(), pwrite);
          crossed_.push_back(tensor);
        }
      }
      all.push_back({name, tensor.type(), tensor.shape(), number});
    }
    return all;
  }

  Tensors get(const Json& all) {
    Tensors tensors;
    for (const Json& entry : all) {
      const auto type = entry.at(1).get<Type>();
      const auto shape = entry.at(2).get<Shape>();
      const std::int64_t number = entry.at(3);
      if (number == std::ssize(crossed_)) transfer(crossed_.emplace_back(type, shape), pread);
      tensors.emplace(entry.at(0),
                      number < 0 ? Tensor::view(type, shape, nullptr) : crossed_.at(number));
    }
    return tensors;
  }

  // Pages that are kept make the next message quicker, but a large case needs them itself.
  void release() const {
    constexpr std::size_t most_kept = std::size_t{1} << 30;
    if (offset_ > most_kept && ftruncate(memory_, most_kept) != 0)
      throw NoRoom("shared memory could not be given back");
  }

 private:
  template <typename Call>
  void transfer(const Tensor& tensor, Call call) {
    const std::size_t bytes = tensor.size() * bytes_per_element(tensor.type());
    const bool moved = move_all(bytes, [&](std::size_t done) {
      return call(memory_, tensor.data() + done, bytes - done, static_cast<off_t>(offset_ + done));
    });
    if (!moved) throw NoRoom("the tensors do not fit in shared memory");
    offset_ += bytes;
  }

  int memory_;
  std::size_t offset_ = 0;
  std::vector<Tensor> crossed_;
};

void send_message(int socket, const Json& message) {
  std::string frame(sizeof(std::uint64_t), '\0');
  Json::to_cbor(message, frame);
  const std::uint64_t length = frame.size() - sizeof length;
  std::memcpy(frame.data(), &length, sizeof length);
  move_all(frame.size(), [&](std::size_t done) {
    return send(socket, &frame[done], frame.size() - done, MSG_NOSIGNAL);
  });
}

std::optional<Json> receive_message(int socket) {
  const auto receive = [&](void* to, std::size_t bytes) {
    return move_all(bytes, [&](std::size_t done) {
      return recv(socket, static_cast<char*>(to) + done, bytes - done, 0);
    });
  };
  // A wild kernel can make its worker say anything, which counts as its end.
  constexpr std::uint64_t longest = 1 << 24;
  std::uint64_t length = 0;
  if (!receive(&length, sizeof length) || length > longest) return std::nullopt;
  std::string bytes(length, '\0');
  if (!receive(bytes.data(), length)) return std::nullopt;
  Json message = Json::from_cbor(bytes, true, false);
  if (message.is_discarded()) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(message));
}

Json json_of(const Offer& offer) {
  return {{"declines", offer.declined.has_value()},
          {"reason", offer.declined.value_or("")},
          {"clauses", offer.promises.contract.name()},
          {"arch", offer.promises.contract.arch()},
          {"deterministic", offer.promises.deterministic},
          {"workspace", offer.workspace},
          {"variants", offer.variants}};
}

Offer offer_in(const Json& json) {
  const Contract contract(json.at("clauses").get<std::string>(),
                          json.at("arch").get<std::string>());
  Offer offer{.promises = {contract, json.at("deterministic")},
              .workspace = json.at("workspace"),
              .variants = json.at("variants")};
  if (json.at("declines")) offer.declined = json.at("reason").get<std::string>();
  return offer;
}

}  // namespace

void Channel::send(const Request& request) const {
  TensorStream tensors(memory_);
  Json launches = Json::array();
  for (const auto& [call, placements] : request.round.launches) {
    const auto crosses = [&, &placements = placements](const std::string& name) {
      return request.kind == Request::Kind::run && !placements.at(name).generator;
    };
    launches.push_back({{"op", call.problem.op()},
                        {"tensors", tensors.put(call.problem.tensors(), crosses)},
                        {"keys", call.problem.keys()},
                        {"settings", call.settings},
                        {"ignore_limits", call.ignore_limits},
                        {"placements", placements}});
  }
  send_message(socket_, {{"kind", request.kind},
                         {"target", request.target},
                         {"kernel", request.kernel},
                         {"question", request.question},
                         {"launches", launches},
                         {"guarding", request.round.guarding},
                         {"reuse_workspace", request.round.reuse_workspace}});
}

std::optional<Request> Channel::receive_request() const {
  const auto message = receive_message(socket_);
  if (!message) return std::nullopt;
  Request request{.kind = message->at("kind"),
                  .target = message->at("target"),
                  .kernel = message->at("kernel"),
                  .round = {.guarding = message->at("guarding"),
                            .reuse_workspace = message->at("reuse_workspace")},
                  .question = message->at("question")};
  TensorStream tensors(memory_);
  for (const Json& launch : message->at("launches")) {
    const Problem problem(launch.at("op"), tensors.get(launch.at("tensors")),
                          launch.at("keys").get<Keys>());
    request.round.launches.push_back(
        {{problem, launch.at("settings").get<Keys>(), launch.at("ignore_limits")},
         launch.at("placements").get<Placements>()});
  }
  tensors.release();
  return request;
}

void Channel::send(const Reply& reply) const {
  const Json outputs =
      TensorStream(memory_).put(reply.result.outputs, [](const std::string&) { return true; });
  send_message(socket_, {{"kind", reply.kind},
                         {"cause", reply.cause},
                         {"info", reply.info},
                         {"plugin", reply.plugin},
                         {"offer", json_of(reply.offer)},
                         {"outputs", outputs},
                         {"trespasses", reply.result.trespasses},
                         {"regions", reply.regions}});
}

std::optional<Reply> Channel::receive_reply() const {
  const auto message = receive_message(socket_);
  if (!message) return std::nullopt;
  Reply reply{.kind = message->at("kind"),
              .cause = message->at("cause"),
              .info = message->at("info"),
              .plugin = message->at("plugin"),
              .offer = offer_in(message->at("offer")),
              .result = {.trespasses = message->at("trespasses")},
              .regions = message->at("regions")};
  TensorStream tensors(memory_);
  reply.result.outputs = tensors.get(message->at("outputs"));
  tensors.release();
  return reply;
}

bool Channel::wait(std::chrono::duration<double> limit) const {
  pollfd watched{.fd = socket_, .events = POLLIN};
  const auto milliseconds = static_cast<int>(std::min(limit.count() * 1000, 2e9));
  int ready = 0;
  while ((ready = poll(&watched, 1, milliseconds)) < 0 && errno == EINTR) {
  }
  return ready != 0;
}

}  // namespace ulpwise
