// IPluginV3, from TensorRT 10.0 on.
#include "runtime/driver/calls.h"
#include "runtime/driver/plugin.h"
#include "runtime/driver/resources.h"

namespace plugsmith::runtime {
namespace {

struct AliasingBuild : abi::Build {
  virtual int32_t aliased_input(int32_t output) noexcept = 0;
};

struct Resources final : abi::ResourceContext {
  void* gpu_allocator() const noexcept override { return lend_allocator(false); }
};

class V3Plugin final : public Plugin {
 public:
  template <class Call>
  V3Plugin(const char* kind, const char* method, Call obtain, const std::function<std::string()>& details = nullptr) {
    step(
        kind, method, [&] { return (plugin_ = obtain()) != nullptr; }, details);
  }
  V3Plugin(const V3Plugin&) = delete;
  V3Plugin& operator=(const V3Plugin&) = delete;

  ~V3Plugin() override {
    const Announcement call("the destructor");
    delete plugin_;
  }

  std::unique_ptr<Plugin> clone() override {
    return std::make_unique<V3Plugin>("clone", "clone", [&] { return other(plugin_->clone(), "clone"); });
  }

  int32_t output_count() override {
    abi::Build& own = build();
    const Announcement call("getNbOutputs");
    return std::max(own.output_count(), 0);
  }

  std::vector<DataType> output_types(const std::vector<DataType>& inputs) override {
    std::vector<DataType> outputs(output_count());
    step("format", "getOutputDataTypes", [&, &own = build()] {
      return own.output_types(outputs.data(), count(outputs), inputs.data(), count(inputs)) == 0;
    });
    return outputs;
  }

  Shapes output_shapes(const Shapes& inputs, const Shapes& values, ExpressionBuilder& builder) override {
    Shapes outputs(output_count());
    step("shape", "getOutputShapes", [&, &own = build()] {
      return own.output_shapes(inputs.data(), count(inputs), values.data(), count(values), outputs.data(),
                               count(outputs), builder.handle()) == 0;
    });
    return outputs;
  }

  bool supports(int32_t position, const Descs<abi::DynamicTensorDesc>& tensors) override {
    abi::Build& own = build();
    const Announcement call("supportsFormatCombination",
                            [&] { return fmt::format("{}: {}", position, trace_of(&tensors.all[position].desc, 1)); });
    return own.supports_format(position, tensors.all.data(), tensors.inputs, tensors.outputs());
  }

  size_t configure(const Descs<abi::DynamicTensorDesc>& tensors) override {
    abi::Build& own = build();
    step(
        "shape", "configurePlugin",
        [&] {
          return own.configure(tensors.all.data(), tensors.inputs, tensors.first_output(), tensors.outputs()) == 0;
        },
        [&] { return trace_of(tensors.all); });
    const Announcement call("getWorkspaceSize");
    return own.workspace_size(tensors.all.data(), tensors.inputs, tensors.first_output(), tensors.outputs());
  }

  std::vector<int32_t> tactics() override {
    std::vector<int32_t> all;
    step("tactic", "getValidTactics", [&, &own = build()] {
      const int32_t declared = own.tactic_count();
      all.resize(std::max(declared, 1));
      return declared <= 0 || own.valid_tactics(all.data(), declared) == 0;
    });
    return all;
  }

  int32_t aliased_input(int32_t output) override {
    abi::Build& own = build();
    return own.info().major >= 2 ? static_cast<AliasingBuild&>(own).aliased_input(output) : -1;
  }

  tensorrt::FieldList serialize() override {
    tensorrt::FieldList stored;
    step("serialization", "getFieldsToSerialize", [&, &own = runtime()] {
      const abi::Fields* fields = own.fields_to_serialize();
      for (int32_t index = 0; fields != nullptr && index < fields->count; ++index) {
        const abi::Field& field = fields->fields[index];
        const int32_t length = field.data != nullptr ? field.length : 0;
        stored.add(field.name != nullptr ? field.name : "", field.type, field.data, length,
                   length * size_of(field.type));
      }
      return fields != nullptr;
    });
    return stored;
  }

  std::unique_ptr<Plugin> attach() override {
    static Resources resources;
    return std::make_unique<V3Plugin>("clone", "attachToContext", [&, &own = runtime()] {
      return other(own.attach_to_context(&resources), "attachToContext");
    });
  }

  void prepare(int32_t tactic, const Descs<abi::TensorDesc>& tensors) override {
    abi::Runtime& own = runtime();
    step(
        "tactic", "setTactic", [&] { return own.set_tactic(tactic) == 0; }, [&] { return std::to_string(tactic); });
    step(
        "shape", "onShapeChange",
        [&] {
          return own.on_shape_change(tensors.all.data(), tensors.inputs, tensors.first_output(), tensors.outputs()) ==
                 0;
        },
        [&] { return trace_of(tensors.all.data(), tensors.all.size()); });
  }

  int32_t enqueue(const Descs<abi::TensorDesc>& tensors, const Addresses& at) override {
    return runtime().enqueue(tensors.all.data(), tensors.first_output(), at.inputs, at.outputs, at.workspace,
                             at.stream);
  }

 private:
  static int32_t count(const auto& list) { return static_cast<int32_t>(list.size()); }

  abi::Plugin* other(abi::Plugin* copy, const char* method) const {
    if (copy == plugin_) {
      throw Fault("clone", "{} returned the plugin itself, which TensorRT then deletes twice", method);
    }
    return copy;
  }

  template <class Capability>
  Capability& capability(abi::Capability which, Capability*& known) {
    if (known == nullptr) {
      step(
          "crash", "getCapabilityInterface",
          [&] { return (known = static_cast<Capability*>(plugin_->capability(which))) != nullptr; },
          [&] { return which == abi::Capability::kBuild ? "build" : "runtime"; });
    }
    return *known;
  }

  abi::Build& build() { return capability(abi::Capability::kBuild, build_); }
  abi::Runtime& runtime() { return capability(abi::Capability::kRuntime, runtime_); }

  abi::Plugin* plugin_ = nullptr;
  abi::Build* build_ = nullptr;
  abi::Runtime* runtime_ = nullptr;
};

class V3Creator final : public Creator {
 public:
  explicit V3Creator(abi::Creator& creator) : creator_(creator) {
    read(creator);
    interface = "V3";
  }

  std::unique_ptr<Plugin> create(const abi::Fields& given) const override {
    return make("attribute", "createPlugin", given, abi::Phase::kBuild);
  }

  std::unique_ptr<Plugin> restore(const abi::Fields& stored) const override {
    return make("serialization", "createPlugin from the serialized fields", stored, abi::Phase::kRuntime);
  }

 private:
  std::unique_ptr<Plugin> make(const char* kind, const char* method, const abi::Fields& given, abi::Phase phase) const {
    return std::make_unique<V3Plugin>(
        kind, method, [&] { return creator_.create("layer", &given, phase); }, [&] { return trace_of(given); });
  }

  abi::Creator& creator_;
};

}  // namespace

std::unique_ptr<Creator> v3_creator(abi::Creator& creator) { return std::make_unique<V3Creator>(creator); }

}  // namespace plugsmith::runtime
