#include "spec/yaml.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <sstream>

#include "base/json.h"
#include "base/text.h"

namespace plugsmith::spec {
namespace {

constexpr size_t kMostYamlDepth = 32;

class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(std::string file) : file_(std::move(file)) {}

  std::vector<Yaml> documents;

  std::string place_of(const YAML::Mark& mark) const {
    return fmt::format("{}:{}:{}", file_, mark.line + 1, mark.column + 1);
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { anchors_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    leaf({Yaml::Kind::kNull, place_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    leaf({Yaml::Kind::kScalar, place_of(mark), value}, anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open({Yaml::Kind::kList, place_of(mark)}, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open({Yaml::Kind::kMap, place_of(mark)}, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchors_.contains(anchor)) {
      throw Error("{}: this alias is inside what it stands for; write that out", place_of(mark));
    }
    count(anchors_[anchor].weight, place_of(mark));
    attach(anchors_[anchor].value);
  }

 private:
  struct Pending {
    Yaml value;
    YAML::anchor_t anchor;
    size_t weight;  ///< Its nodes; while it is open, the count before it
  };

  /// Counts nodes against the limit. Long texts count as several, since aliases copy them.
  void count(size_t weight, const std::string& place) {
    if ((nodes_ += weight) > kMostYamlNodes) {
      throw Error("{}: a spec may have {} YAML nodes after aliases, but this has more; split it", place,
                  kMostYamlNodes);
    }
  }

  void open(Yaml value, YAML::anchor_t anchor) {
    if (open_.size() == kMostYamlDepth) {
      throw value.error("a spec may nest {} deep, but this goes deeper; check the brackets", kMostYamlDepth);
    }
    const size_t before = nodes_;
    count(1 + value.text.size() / 1024, value.place);
    open_.push_back({std::move(value), anchor, before});
  }

  void leaf(Yaml value, YAML::anchor_t anchor) {
    open(std::move(value), anchor);
    close();
  }

  void close() {
    Pending last = std::move(open_.back());
    open_.pop_back();
    if (last.value.kind == Yaml::Kind::kMap) {
      pair_up(last.value);
    }
    if (last.anchor != YAML::NullAnchor) {
      anchors_[last.anchor] = {last.value, last.anchor, nodes_ - last.weight};
    }
    attach(std::move(last.value));
  }

  void attach(Yaml value) { (open_.empty() ? documents : open_.back().value.items).push_back(std::move(value)); }

  static void pair_up(Yaml& map) {
    std::vector<Yaml> flat = std::exchange(map.items, {});
    std::vector<Yaml> merged;
    for (size_t index = 0; index + 1 < flat.size(); index += 2) {
      Yaml& key = flat[index];
      Yaml& value = flat[index + 1];
      if (key.scalar("a name before the colon") == "<<") {
        std::ranges::move(value.kind == Yaml::Kind::kList ? value.items : std::vector{value},
                          std::back_inserter(merged));
      } else if (const auto twin = std::ranges::find(map.keys, key.text, &Yaml::text); twin != map.keys.end()) {
        throw key.error("{} is given already, at {}; remove or rename one", quote(key.text), twin->place);
      } else {
        value.place = value.kind == Yaml::Kind::kNull ? key.place : value.place;
        map.keys.push_back(std::move(key));
        map.items.push_back(std::move(value));
      }
    }
    for (const Yaml& other : merged) {
      for (size_t index = 0; index < other.map("a map to merge").keys.size(); ++index) {
        if (std::ranges::count(map.keys, other.keys[index].text, &Yaml::text) == 0) {
          map.keys.push_back(other.keys[index]);
          map.items.push_back(other.items[index]);
        }
      }
    }
  }

  std::string file_;
  std::vector<Pending> open_;
  std::map<YAML::anchor_t, Pending> anchors_;
  size_t nodes_ = 0;
};

/// The text without what specs may have but yaml-cpp refuses or misreads: tabs as the only indentation, code fences,
/// no-break spaces and lone carriage returns. Each line keeps its number.
std::string as_yaml(const std::string& text, const std::string& file) {
  std::vector<std::string> lines = split(replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n"), '\n');
  std::optional<char> indenter;
  for (size_t number = 0; number < lines.size(); ++number) {
    std::string& line = lines[number];
    line = line.starts_with("```") ? "" : line;
    const size_t quoted = std::min(line.find_first_of("\"'"), line.size());
    line = replace_all(line.substr(0, quoted), "\u00a0", " ") + line.substr(quoted);
    const size_t indent = std::min(line.find_first_not_of(" \t"), line.size());
    if (indent > 0 && indent < line.size() && line[indent] != '#') {
      indenter = indenter.value_or(line[0]);
      if (const size_t other = line.find_first_not_of(*indenter); other < indent) {
        throw Error("{}:{}:{}: the indentation mixes tabs and spaces, so it is unclear what belongs where; use spaces",
                    file, number + 1, other + 1);
      }
    }
    std::fill_n(line.begin(), indent, ' ');
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace

std::string Yaml::found() const {
  switch (kind) {
    case Kind::kScalar: return quote(text.substr(0, 80));
    case Kind::kList: return "a list";
    case Kind::kMap: return "a map";
    default: return "nothing";
  }
}

const std::string& Yaml::scalar(std::string_view what) const {
  if (kind != Kind::kScalar) {
    throw error("expected {}, but found {}", what, found());
  }
  return text;
}

const Yaml& Yaml::map(std::string_view what) const {
  if (kind != Kind::kMap && kind != Kind::kNull) {
    throw error("expected {}, but found {}; check the indentation, and the space after each colon", what, found());
  }
  return *this;
}

bool Yaml::flag() const {
  const std::string word = lower_case(scalar("true or false"));
  const bool is_true = word == "true" || word == "yes" || word == "1";
  if (!is_true && word != "false" && word != "no" && word != "0") {
    throw error("expected true or false, but found {}", found());
  }
  return is_true;
}

std::vector<Yaml> Yaml::list(std::string_view what) const {
  if (kind != Kind::kList && kind != Kind::kScalar) {
    throw error("expected {}, but found {}", what, found());
  }
  return kind == Kind::kList ? items : std::vector{*this};
}

const Yaml* Yaml::find(std::string_view key) const {
  const auto index = static_cast<size_t>(std::ranges::find(keys, key, &Yaml::text) - keys.begin());
  return index < keys.size() && items[index].kind != Kind::kNull ? &items[index] : nullptr;
}

const Yaml& Yaml::require(std::string_view key, std::string_view example) const {
  if (find(key) == nullptr) {
    throw error("{} is missing here; add one, such as `{}: {}`", quote(key), key, example);
  }
  return *find(key);
}

void Yaml::allow_keys(const std::vector<std::string>& allowed) const {
  for (const Yaml& key : keys) {
    if (std::ranges::count(allowed, key.text) == 0) {
      throw key.error(
          "there is no key {} here; {}", key.found(),
          key.text.find(':') != std::string::npos ? "put a space after the colon" : suggestion(key.text, allowed));
    }
  }
}

std::vector<Yaml> parse_yaml(std::string text, const std::string& file) {
  if (text.size() > kMostSpecBytes) {
    throw Error("{}: a spec may have 1 MB, but this has more; is it the right file?", file);
  }
  if (text.find('\0') == std::string::npos) {  // yaml-cpp decodes the text, and wide characters must reach it whole.
    text = as_yaml(text, file);
  }
  std::istringstream stream(text);
  TreeBuilder builder(file);
  try {
    YAML::Parser parser(stream);
    for (size_t count = 0; parser.HandleNextDocument(builder); ++count) {
      // At a stray comma, the parser gives empty documents for ever.
      if (count > 0 && builder.documents[count].place == builder.documents[count - 1].place) {
        throw builder.documents[count].error("this is not valid YAML; remove the stray character");
      }
    }
  } catch (const YAML::Exception& error) {
    const std::vector<std::string> lines = split(text, '\n');
    const std::string line = error.mark.line >= 0 && error.mark.line < std::ssize(lines) ? lines[error.mark.line] : "";
    const size_t column = std::max(error.mark.column, 0);
    throw Error("{}: this is not valid YAML ({}); {}", builder.place_of(error.mark), escape(error.msg),
                column < line.size() && line[column] == '['
                    ? "inside brackets or braces, put quotes around a value that has brackets, as in \"int32[]\""
                    : "check the indentation and the brackets, here and on the line before");
  }
  return std::move(builder.documents);
}

std::string suggestion(const std::string& word, const std::vector<std::string>& choices) {
  const std::string near = nearest_word(word, choices);
  return !near.empty() ? fmt::format("did you mean {}?", quote(near))
                       : "the choices are " + (choices.empty() ? "none" : quote_all(choices));
}

std::string yaml_word(const std::string& text) {
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const std::vector<std::string> special = split("null true false yes no on off", ' ');
  return std::ranges::all_of(text, is_plain) && std::isalpha(text[0]) != 0 &&
                 std::ranges::count(special, lower_case(text)) == 0
             ? text
             : dump(Json(text));
}

}  // namespace plugsmith::spec
