// One function for each command. A failure is an exception.
#pragma once

#include "arguments.hpp"

namespace ferrule::cli {

void list_plugins(const Arguments& arguments);
void list_operators(const Arguments& arguments);
void explain_model(const Arguments& arguments);
void compile_model(const Arguments& arguments);
void extract_payloads(const Arguments& arguments);
void run_model(const Arguments& arguments);
void bench_model(const Arguments& arguments);
void verify_model(const Arguments& arguments);
void check_conformance(const Arguments& arguments);
void write_new_plugin(const Arguments& arguments);

}  // namespace ferrule::cli
