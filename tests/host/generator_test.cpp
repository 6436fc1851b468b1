#include "ferrule/generator.hpp"

#include "ferrule/ferrule.h"
#include "support/expectations.hpp"

namespace ferrule {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kModel = FIXTURES "/files/llama.pt2";

std::vector<int64_t> ids_in(const char* name, size_t count) {
  const Tensor tensor = Tensor::load_all(FIXTURES "/files/llama.npz").at(name);
  const std::span<int64_t> ids = tensor.values<int64_t>().first(count);
  return {ids.begin(), ids.end()};
}

TEST(Generator, AnAnswerSurvivesBeingStoppedAnywhere) {
  struct Stop : std::exception {};
  Generator generator(compile(Registry(), kModel));
  generator.start(ids_in("text", 45), {.max_new_tokens = 12});
  generator.cancel();
  EXPECT_THAT([&] { generator.next(); }, ThrowsMessage<Error>(HasSubstr("cancelled")));

  std::vector<int64_t> answer;
  int stops = 0;
  for (int allowed = 1; answer.size() < 12; allowed += 7) {
    try {
      int checks = 0;
      interruptibly(
          [&] {
            if (++checks == allowed) throw Stop();
          },
          [&] { answer.push_back(generator.next().value_or(-1)); });
      allowed = static_cast<int>(answer.size());
    } catch (const Stop&) {
      ++stops;
    }
  }
  EXPECT_GT(stops, 12);
  EXPECT_EQ(answer, ids_in("after_45", 12));
  EXPECT_EQ(generator.next(), std::nullopt);
  EXPECT_EQ(generator.tokens().size(), 45 + 12);
}

TEST(Generator, WorksFromC) {
  FerruleRegistry* registry = ferrule_registry_new(nullptr, 0, FERRULE_SEARCH_INSTALLED);
  FerruleProgram* program = ferrule_compile(registry, kModel, nullptr);
  FerruleGenerator* generator = ferrule_generator_new(program);
  ferrule_program_free(program);
  ferrule_registry_free(registry);
  EXPECT_EQ(ferrule_generator_start(generator, nullptr, 0, nullptr), FERRULE_FAILED);
  EXPECT_THAT(ferrule_last_error(), HasSubstr("the prompt is empty"));

  FerruleGenerationOptions options{};
  options.struct_size = sizeof(options);
  options.max_new_tokens = 12;
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_EQ(ferrule_generator_start(generator, ids_in("text", 31).data(), 31, &options), FERRULE_OK);
    std::vector<int64_t> answer;
    for (int64_t token = 0; ferrule_generator_next(generator, &token) == FERRULE_OK && token != FERRULE_NO_TOKEN;)
      answer.push_back(token);
    EXPECT_EQ(answer, ids_in("after_31", 12));
    EXPECT_EQ(ferrule_generator_reset(generator), FERRULE_OK);
  }
  ferrule_generator_free(generator);
}

}  // namespace
}  // namespace ferrule
