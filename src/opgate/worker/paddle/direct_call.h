// Calls one kernel on arrays from Python, past all of Paddle's Python and autograd. That is safe in the midst of another
// kernel's call. No InferMeta runs, so the caller answers for the shapes. direct_call.py writes the words of a call.
#pragma once
#include <dlfcn.h>

#include <deque>

#include "arguments.h"
#include "corruption.h"
#include "paddle/phi/backends/cpu/cpu_context.h"
#include "paddle/phi/core/compat/convert_utils.h"
#include "paddle/phi/core/generator.h"

namespace {

std::string LibraryOf(const void* code) {
  Dl_info found;
  return dladdr(code, &found) ? found.dli_fname : "";
}

bool IsPaddles(const std::string& library) {
  static const std::string phi = LibraryOf(reinterpret_cast<void*>(&phi::KernelFactory::Instance));
  static const std::string package = phi.substr(0, phi.rfind("/paddle/") + std::strlen("/paddle/"));
  return library.compare(0, package.size(), package) == 0;
}

// The registry as it was when Paddle had been imported.
const phi::KernelNameMap* first_kernels;

// The key `stock` stands for the CPU's kernel that came with Paddle, whatever a library has put in its place since.
std::pair<phi::KernelKey, phi::Kernel> FindKernel(const std::string& op, const std::string& backend, phi::DataType dtype) {
  const bool is_stock = backend == "stock";
  const auto& registry = is_stock ? *first_kernels : phi::KernelFactory::Instance().kernels();
  if (const auto by_key = registry.find(op); by_key != registry.end()) {
    for (const auto& [key, kernel] : by_key->second) {
      if (key.dtype() != dtype || key.layout() == phi::DataLayout::STRIDED || !kernel.variadic_fn_) continue;
      if (TextOf(key.backend()) != (is_stock ? "CPU" : backend)) continue;
      thread_local std::map<void*, bool> is_paddles;  // `dladdr` takes a millisecond
      const auto [known, is_new] = is_paddles.try_emplace(kernel.variadic_fn_);
      if (is_new) known->second = IsPaddles(LibraryOf(kernel.variadic_fn_));
      if (!is_stock || known->second) return {key, kernel};
    }
  }
  throw std::invalid_argument("Paddle has no such kernel");
}

// Fills each block with NaN, so that what the reference leaves unwritten is not compared.
struct PoisoningAllocator : phi::Allocator {
  AllocationPtr Allocate(size_t size) override {
    auto block = phi::memory_utils::Alloc(phi::CPUPlace(), size);
    if (size) std::memset(block->ptr(), 0xFF, size);
    return block;
  }
};

// It has a generator of its own, so a random kernel draws none of the workload's numbers.
phi::DeviceContext* ReferenceContext() {
  static phi::CPUContext* context = [] {
    auto* made = new phi::CPUContext;
    auto* allocator = new PoisoningAllocator;
    auto* generator = new phi::Generator(0);
    made->SetAllocator(allocator);
    made->SetHostAllocator(allocator);
    made->SetZeroAllocator(allocator);
    made->SetHostZeroAllocator(allocator);
    made->SetGenerator(generator);
    made->SetHostGenerator(generator);
    return made;
  }();
  return context;
}

// An argument or an output is the number of its items, or -1 for none, and then the items.
class DirectCall {
 public:
  using Deliver = void (*)(int output, const char* dtype, const char* shape, const void* data, size_t bytes);

  explicit DirectCall(const char* const* words) : words_(words) {
    const std::string op = Word(), backend = Word();
    std::tie(key_, kernel_) = FindKernel(op, backend, Dtype());
    device_ = backend == "stock" ? ReferenceContext()
                                 : phi::DeviceContextPool::Instance().Get(phi::TransToPhiPlace(key_.backend()));
    context_.SetDeviceContext(device_);
    const auto& declared = kernel_.args_def();
    Require(Integer() == declared.input_defs().size() + declared.attribute_defs().size());
    Require(Integer() == declared.output_defs().size());
    for (const auto& input : declared.input_defs()) AddInput(input);
    for (const auto& attribute : declared.attribute_defs()) context_.EmplaceBackAttr(NextAttribute(attribute.type_index));
    for (const auto& output : declared.output_defs()) AddOutput(output);
  }

  void Run(Deliver deliver) {
    kernel_(&context_);
    device_->Wait();
    for (size_t position = 0; position < context_.output_range_.size(); ++position) {
      const auto [first, end] = context_.output_range_[position];
      for (int n = first; n < end; ++n) Hand(position, static_cast<phi::DenseTensor*>(context_.outputs_[n]), deliver);
    }
  }

 private:
  static void Require(bool holds) {
    if (!holds) throw std::invalid_argument("its kernel takes other arguments");
  }

  static void Hand(int position, const phi::DenseTensor* tensor, Deliver deliver) {
    if (!tensor || !tensor->has_allocation()) return deliver(position, nullptr, nullptr, nullptr, 0);
    const opgate::TensorView view = ViewOf(*tensor);
    const size_t bytes = tensor->numel() * phi::SizeOf(tensor->dtype());
    Require(view.strides.empty() && (!bytes || tensor->meta().offset + bytes <= tensor->holder_->size()));
    Bytes copy(view.data ? 0 : bytes);
    if (!copy.empty()) Copy(phi::CPUPlace(), copy.data(), tensor->place(), tensor->data(), bytes);
    const void* data = view.data ? static_cast<const void*>(view.data) : copy.data();
    deliver(position, view.dtype.c_str(), opgate::detail::Listed(view.shape).c_str(), data, bytes);
  }

  std::string Word() {
    Require(*words_);
    return *words_++;
  }

  // Python spells a bool `True`, an integer `1`, a float `1.0` and a complex number `1.0,0.0`.
  phi::Scalar Number() {
    const std::string word = Word();
    if (word == "True" || word == "False") return phi::Scalar(word == "True");
    char* rest;
    const double real = std::strtod(word.c_str(), &rest);
    if (*rest == ',') return phi::Scalar(phi::dtype::complex<double>(real, std::strtod(rest + 1, &rest)));
    Require(!word.empty() && !*rest);
    return word.find_first_of(".en") == word.npos ? phi::Scalar(int64_t(std::stoll(word))) : phi::Scalar(real);
  }

  int64_t Integer() { return std::stoll(Word()); }

  phi::DataType Dtype() {
    static const auto by_name = [] {
      std::map<std::string, phi::DataType> all;
      for (int n = 0; n < int(phi::DataType::NUM_DATA_TYPES); ++n) {
        try {
          all.emplace(TextOf(phi::DataType(n)), phi::DataType(n));
        } catch (const std::exception&) {  // a gap in the enumeration
        }
      }
      return all;
    }();
    const auto found = by_name.find(Word());
    return found == by_name.end() ? phi::DataType::UNDEFINED : found->second;
  }

  template <class T>
  T Item() {
    if constexpr (std::is_same_v<T, std::string>) return Word();
    else if constexpr (std::is_same_v<T, phi::Scalar>) return Number();
    else if constexpr (std::is_same_v<T, phi::DataType>) return Dtype();
    else return Number().to<T>();
  }

  template <class T>
  std::vector<T> Several() {
    std::vector<T> items;
    for (int64_t count = Integer(); count > 0; --count) items.push_back(Item<T>());
    return items;
  }

  template <class T>
  T One() {
    const std::vector<T> items = Several<T>();
    Require(items.size() == 1);
    return items[0];
  }

  phi::Attribute NextAttribute(phi::AttributeType type) {
    using Type = phi::AttributeType;
    switch (type) {
      case Type::BOOL: return One<bool>();
      case Type::INT32: return One<int>();
      case Type::INT64: return One<int64_t>();
      case Type::FLOAT32: return One<float>();
      case Type::FLOAT64: return One<double>();
      case Type::STRING: return One<std::string>();
      case Type::SCALAR: return One<phi::Scalar>();
      case Type::BOOLS: return Several<bool>();
      case Type::INT32S: return Several<int>();
      case Type::INT64S: return Several<int64_t>();
      case Type::FLOAT32S: return Several<float>();
      case Type::FLOAT64S: return Several<double>();
      case Type::STRINGS: return Several<std::string>();
      case Type::SCALARS: return Several<phi::Scalar>();
      case Type::INT_ARRAY: return phi::IntArray(Several<int64_t>());
      case Type::DATA_LAYOUT: return common::StringToDataLayout(One<std::string>());
      case Type::DATA_TYPE: return Integer() < 0 ? phi::DataType::UNDEFINED : Dtype();
      default: throw std::invalid_argument("its kernel has an attribute of an unknown type");
    }
  }

  // A tensor is its dtype, and its shape as a list.
  phi::DenseTensor& NextTensor() {
    phi::DenseTensor& tensor = tensors_.emplace_back();
    tensor.meta_.dtype = Dtype();
    tensor.meta_.dims = common::make_ddim(Several<int64_t>());
    tensor.meta_.strides = phi::DenseTensorMeta::calc_strides(tensor.meta_.dims);
    return tensor;
  }

  // After each tensor comes the address of its elements.
  void AddInput(const phi::TensorArgDef& input) {
    const bool is_single = input.type_index == typeid(phi::DenseTensor);
    Require(is_single || IsList(input) || input.type_index == typeid(paddle::optional<phi::DenseTensor>));
    const int64_t count = Integer();
    if (count < 0) return context_.EmplaceBackInput(is_single ? &absent_ : nullptr);
    Require(count == 1 || IsList(input));
    const phi::Place place = input.backend == phi::Backend::CPU ? phi::CPUPlace() : device_->GetPlace();
    paddle::small_vector<const phi::TensorBase*> list;
    for (int64_t n = 0; n < count; ++n) {
      phi::DenseTensor& tensor = NextTensor();
      const size_t bytes = tensor.numel() * phi::SizeOf(tensor.dtype());
      const void* data = reinterpret_cast<const void*>(Integer());
      tensor.holder_ = phi::memory_utils::AllocShared(place, std::max<size_t>(bytes, 1));
      if (bytes) Copy(place, tensor.holder_->ptr(), phi::CPUPlace(), data, bytes);
      list.push_back(&tensor);
    }
    context_.EmplaceBackInputs(list);
    input_count_ = tensors_.size();
  }

  // An item is `unwanted`; or `input` and the number of the tensor that it is; or `new` or `view` and a tensor. A view
  // has the number of the input whose memory it shares.
  void AddOutput(const phi::TensorArgDef& output) {
    const bool is_single = output.type_index == typeid(phi::DenseTensor*);
    Require(is_single || output.type_index == typeid(std::vector<phi::DenseTensor*>));
    paddle::small_vector<phi::TensorBase*> list;
    for (int64_t count = Integer(); count > 0; --count) {
      const std::string kind = Word();
      phi::DenseTensor* tensor = kind == "unwanted" ? nullptr : kind == "input" ? &NextInput() : &NextTensor();
      if (kind == "view") tensor->holder_ = NextInput().holder_;
      list.push_back(tensor);
    }
    Require(list.size() == 1 || !is_single);
    context_.EmplaceBackOutputs(list);
  }

  phi::DenseTensor& NextInput() {
    const size_t number = Integer();
    Require(number < input_count_);
    return tensors_[number];
  }

  const char* const* words_;
  phi::KernelKey key_;
  phi::Kernel kernel_;
  phi::DeviceContext* device_;
  phi::KernelContext context_;
  std::deque<phi::DenseTensor> tensors_;  // the inputs, and then the outputs
  size_t input_count_ = 0;
  const phi::DenseTensor absent_;
};

}  // namespace

// Returns what went wrong, or null. `deliver` gets each tensor of each output.
API const char* opgate_call_kernel(const char* const* words, DirectCall::Deliver deliver) {
  thread_local std::string error;
  try {
    DirectCall(words).Run(deliver);
    return nullptr;
  } catch (const std::exception& thrown) {
    return (error = thrown.what()).c_str();
  }
}
