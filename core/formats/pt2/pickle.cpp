#include "core/formats/pt2/pickle.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <string>
#include <unordered_map>
#include <utility>

#include "core/archives/zip.hpp"
#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

constexpr std::string_view kDamagedPickle = "the pickle is damaged";
constexpr std::string_view kRebuildTensor = "torch._utils._rebuild_tensor_v2";
/// For a tensor with attributes, such as those that an export with free dims leaves on its inputs.
constexpr std::string_view kRebuildFromType = "torch._tensor._rebuild_from_type_v2";
constexpr std::string_view kRebuildSubclass = "torch._utils._rebuild_wrapper_subclass";
constexpr auto kOtherGlobals = std::to_array<std::string_view>(
    {kRebuildTensor, kRebuildFromType, "torch._utils._rebuild_parameter", "torch._utils._rebuild_parameter_with_state",
     "torch.Tensor", "__builtin__.set", "collections.OrderedDict"});

using StorageType = std::pair<std::string_view, DType>;
constexpr std::array<StorageType, 12> kStorageTypes{{
    {"torch.ComplexFloatStorage", DType::kFloat32},
    {"torch.ComplexDoubleStorage", DType::kFloat64},
    {"torch.BoolStorage", DType::kBool},
    {"torch.ByteStorage", DType::kUInt8},
    {"torch.CharStorage", DType::kInt8},
    {"torch.ShortStorage", DType::kInt16},
    {"torch.IntStorage", DType::kInt32},
    {"torch.LongStorage", DType::kInt64},
    {"torch.HalfStorage", DType::kFloat16},
    {"torch.BFloat16Storage", DType::kBFloat16},
    {"torch.FloatStorage", DType::kFloat32},
    {"torch.DoubleStorage", DType::kFloat64},
}};

struct Object {
  enum class Kind : uint8_t { kAtom, kContainer, kTensor };

  Kind kind = Kind::kAtom;
  int64_t integer = 0;
  std::string text{};            ///< of a string, or the name of a global
  std::vector<Object*> items{};  ///< A dict's keys and values alternate. A tensor's are the arguments that rebuild it.

  const Object& at(size_t index) const {
    check(index < items.size(), "{}", kDamagedPickle);
    return *items[index];
  }

  std::vector<int64_t> integers() const {
    std::vector<int64_t> list;
    list.reserve(items.size());
    for (const Object* item : items) list.push_back(item->integer);
    return list;
  }
};

/// Protocol 2, which is what torch.save writes.
class Unpickler {
 public:
  Unpickler(std::string_view pickle, ClassCheck check_class) : rest_(pickle), check_class_(std::move(check_class)) {}

  const Object& load() {
    for (char opcode = take(1)[0]; opcode != '.'; opcode = take(1)[0]) execute(opcode);
    return top();
  }

 private:
  void execute(char opcode) {
    switch (opcode) {
      case '\x80': take(1); break;  // protocol
      case 'N':
      case '\x88':
      case '\x89': push({}); break;                           // None, True, False
      case 'G': push({.text = std::string(take(8))}); break;  // float
      case 'K': push({.integer = integer(1)}); break;
      case 'M': push({.integer = integer(2)}); break;
      case 'J': push({.integer = static_cast<int32_t>(integer(4))}); break;
      case '\x8a': push({.integer = integer(integer(1))}); break;
      case 'X': push({.text = std::string(take(integer(4)))}); break;
      case 'c': push_global(); break;
      case '(': marks_.push_back(stack_.size()); break;
      case ')':
      case ']':
      case '}': push_container({}); break;
      case 't': push_container(pop_to_mark()); break;
      case '\x85': push_container(pop(1)); break;
      case '\x86': push_container(pop(2)); break;
      case '\x87': push_container(pop(3)); break;
      case 'a': extend(pop(1)); break;
      case 's': extend(pop(2)); break;
      case 'e':
      case 'u': extend(pop_to_mark()); break;
      case 'q': memo_[integer(1)] = &top(); break;
      case 'r': memo_[integer(4)] = &top(); break;
      case 'h': recall(integer(1)); break;
      case 'j': recall(integer(4)); break;
      case 'Q': break;  // A storage's persistent id, a tuple, stands for the storage.
      case 'R': reduce(); break;
      case 'b': pop(1); break;  // Attributes, such as a state_dict's _metadata, hold no tensors.
      default:
        check(opcode == '\x81' && is_in_subclass_, "the pickle holds more than plain data (opcode {:#04x})",
              static_cast<uint8_t>(opcode));
        pop(2);  // A new object, such as a subclass's settings.
        push({});
    }
  }

  std::string_view take(int64_t count) {
    check(std::cmp_less_equal(count, rest_.size()) && count >= 0, "{}", kDamagedPickle);
    const std::string_view taken = rest_.substr(0, static_cast<size_t>(count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int64_t integer(int64_t size) {
    const std::string_view bytes = take(size);
    int64_t number = 0;
    std::memcpy(&number, bytes.data(), std::min(bytes.size(), sizeof(number)));
    return number;
  }

  std::string_view line() {
    const std::string_view text = take(static_cast<int64_t>(rest_.find('\n')));
    take(1);
    return text;
  }

  Object& top() {
    check(!stack_.empty(), "{}", kDamagedPickle);
    return *stack_.back();
  }

  void push(Object object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }
  void push_container(std::vector<Object*> items) {
    push({.kind = Object::Kind::kContainer, .items = std::move(items)});
  }
  void extend(const std::vector<Object*>& items) { top().items.insert(top().items.end(), items.begin(), items.end()); }

  std::vector<Object*> pop(size_t count) {
    check(count <= stack_.size(), "{}", kDamagedPickle);
    std::vector<Object*> items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  std::vector<Object*> pop_to_mark() {
    check(!marks_.empty(), "{}", kDamagedPickle);
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void recall(int64_t key) {
    check(memo_.contains(key), "{}", kDamagedPickle);
    stack_.push_back(memo_[key]);
  }

  void push_global() {
    const std::string_view module = line();
    std::string name = fmt::format("{}.{}", module, line());
    const bool is_storage = std::ranges::find(kStorageTypes, name, &StorageType::first) != kStorageTypes.end();
    const bool is_plain = is_storage || std::ranges::count(kOtherGlobals, name) > 0;
    check(is_plain || check_class_, "the pickle holds an object of type {}", name);
    if (!is_plain && name != kRebuildSubclass && !std::exchange(is_in_subclass_, true)) check_class_(name);
    push({.text = std::move(name)});
  }

  void reduce() {
    std::vector<Object*> call = pop(2);
    if (call[0]->text == kRebuildFromType && call[1]->items.size() == 4) {
      // A subclass's attributes stand for it.
      if (call[1]->items[0]->text == kRebuildSubclass) return stack_.push_back(call[1]->items[3]);
      call = {call[1]->items[0], call[1]->items[2]};
    }
    // A parameter's arguments are its tensor and some atoms, so they can stand for it as a container.
    const bool is_tensor = call[0]->text == kRebuildTensor;
    check(call[1]->items.size() < 8, "{}", kDamagedPickle);
    push({.kind = is_tensor ? Object::Kind::kTensor : Object::Kind::kContainer, .items = call[1]->items});
  }

  std::string_view rest_;
  ClassCheck check_class_;  ///< none unless the file is to hold a subclass
  bool is_in_subclass_ = false;
  std::deque<Object> objects_;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<int64_t, Object*> memo_;
};

class SavedFile {
 public:
  explicit SavedFile(const Buffer& file, const ClassCheck& check_class = {})
      : zip_(file),
        folder_(folder_of(zip_)),
        pickle_(zip_.read(folder_ + kPickle, kMaxPickleSize)),
        unpickler_(pickle_.text(), check_class),
        contents_(&unpickler_.load()) {}

  const Object& contents() const { return *contents_; }

  std::vector<StoredTensor> tensors_in(const Object& start) {
    std::vector<StoredTensor> tensors;
    for (std::vector<const Object*> pending{&start}; !pending.empty(); ++visited_) {
      // A container that holds itself would never end.
      check(visited_ + pending.size() <= 16 * pickle_.size(), "{}", kDamagedPickle);
      const Object& object = *pending.back();
      pending.pop_back();
      if (object.kind == Object::Kind::kTensor) tensors.push_back(rebuild(object));
      if (object.kind == Object::Kind::kContainer)
        pending.insert(pending.end(), object.items.rbegin(), object.items.rend());
    }
    return tensors;
  }

 private:
  static constexpr const char* kPickle = "data.pkl";

  static std::string folder_of(const Zip& zip) {
    const std::vector<std::string> names = zip.names_ending_in(kPickle);
    check(!names.empty(), "not a torch.save file");
    return names[0].substr(0, names[0].rfind(kPickle));
  }

  StoredTensor rebuild(const Object& tensor) {
    const Object& storage = tensor.at(0);
    const auto* type = std::ranges::find(kStorageTypes, storage.at(1).text, &StorageType::first);
    check(type != kStorageTypes.end(), "{}", kDamagedPickle);
    const std::string& name = storage.at(2).text;
    check(tensor.items.size() <= 6 || tensor.at(6).items.empty(),
          "a tensor is saved with its conjugation or negation put off");
    StoredTensor stored{name,
                        zip_.read(folder_ + "data/" + name),
                        {type->second, tensor.at(2).integers()},
                        tensor.at(3).integers(),
                        tensor.at(1).integer};
    if (!type->first.starts_with("torch.Complex")) return stored;
    const auto twice = [](int64_t& number) { number = 2 * std::clamp(number, -kMaxElements, kMaxElements); };
    std::ranges::for_each(stored.strides, twice);
    twice(stored.offset);
    stored.type.shape.push_back(2);
    stored.strides.push_back(1);
    return stored;
  }

  Zip zip_;
  std::string folder_;
  Buffer pickle_;
  Unpickler unpickler_;
  const Object* contents_;
  size_t visited_ = 0;
};

}  // namespace

std::vector<Tensor> read_saved_tensors(const Buffer& file) {
  SavedFile saved(file);
  std::vector<Tensor> tensors;
  for (const StoredTensor& tensor : saved.tensors_in(saved.contents())) tensors.push_back(tensor.gather());
  return tensors;
}

std::map<std::string, StoredTensor> read_saved_dictionary(const Buffer& file) {
  return read_saved_attributes(file, {});
}

std::map<std::string, StoredTensor> read_saved_attributes(const Buffer& file, const ClassCheck& check_class) {
  SavedFile saved(file, check_class);
  std::map<std::string, StoredTensor> tensors;
  for (size_t key = 0; key < saved.contents().items.size(); key += 2) {
    for (StoredTensor& tensor : saved.tensors_in(saved.contents().at(key + 1)))
      tensors.emplace(saved.contents().at(key).text, std::move(tensor));
  }
  return tensors;
}

}  // namespace ferrule::core
