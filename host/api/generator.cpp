#include "ferrule/generator.hpp"

#include <algorithm>
#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"
#include "core/data/interrupt.hpp"
#include "fork_gate.hpp"
#include "host/generation/decoder.hpp"
#include "host/generation/sampler.hpp"
#include "turn.hpp"

namespace ferrule {

struct Generator::Impl {
  struct Cancelled : std::exception {};

  explicit Impl(Program shared) : program(std::move(shared)), decoder(*Access::impl(program)) {}

  void check_ids(const char* role, std::span<const int64_t> ids) const {
    const int64_t count = decoder.signature().vocabulary;
    for (const int64_t id : ids)
      core::check(id >= 0 && id < count, "the {} {} is out of range: the model's are 0 to {}", role, id, count - 1);
  }

  void check_fits(size_t count) const {
    const int64_t capacity = decoder.signature().capacity;
    core::check(std::cmp_less_equal(count, capacity),
                "the cache is full: it holds {} tokens, and the conversation needs {}; reset it, or export the model "
                "with a longer cache",
                capacity, count);
  }

  void prepare() try {
    const std::function<void()> check = [&] {
      if (decoder.is_cancelled().exchange(false)) throw Cancelled();
    };
    const core::InterruptScope scope(check);
    const ForkGate::Pass pass;
    decoder.prepare_for(std::ssize(tokens));
  } catch (const Cancelled&) {
    core::fail("the run was cancelled");
  }

  Program program;
  host::Decoder decoder;
  std::vector<int64_t> tokens;
  std::atomic<bool> is_busy = false;

  // These are the current answer's.
  host::Sampler sampler{GenerationOptions{}};
  std::vector<int64_t> stop_ids;
  int64_t tokens_left = 0;
};

Generator::Generator(const Program& program) {
  const ForkGate::Pass pass;
  impl_ = std::make_unique<Impl>(program);
}

Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

void Generator::start(std::span<const int64_t> prompt, const GenerationOptions& options) {
  const Turn turn(impl_->is_busy);
  core::check(!prompt.empty(), "the prompt is empty; it needs at least one token");
  core::check(options.max_new_tokens >= 0, "max_new_tokens must be 0 or more, not {}", options.max_new_tokens);
  impl_->check_ids("token id", prompt);
  impl_->check_ids("stop id", options.stop_ids);
  impl_->check_fits(impl_->tokens.size() + prompt.size());
  impl_->sampler = host::Sampler(options);
  const std::vector<int64_t> added(prompt.begin(), prompt.end());  // The prompt may be a part of `tokens`.
  impl_->tokens.insert(impl_->tokens.end(), added.begin(), added.end());
  impl_->stop_ids = options.stop_ids;
  impl_->tokens_left = options.max_new_tokens;
  impl_->decoder.is_cancelled() = false;
}

std::optional<int64_t> Generator::next() {
  const Turn turn(impl_->is_busy);
  if (impl_->tokens_left == 0) return {};
  impl_->check_fits(impl_->tokens.size());
  impl_->prepare();
  const int64_t token = impl_->sampler.choose(impl_->decoder.logits_after(impl_->tokens));
  impl_->tokens.push_back(token);
  impl_->tokens_left = std::ranges::count(impl_->stop_ids, token) > 0 ? 0 : impl_->tokens_left - 1;
  return token;
}

const std::vector<int64_t>& Generator::tokens() const { return impl_->tokens; }
int64_t Generator::capacity() const { return impl_->decoder.signature().capacity; }

void Generator::reset() {
  const Turn turn(impl_->is_busy);
  impl_->decoder.reset();
  impl_->tokens.clear();
  impl_->tokens_left = 0;
}

void Generator::cancel() { impl_->decoder.is_cancelled() = true; }

}  // namespace ferrule
