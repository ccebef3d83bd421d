// Counts the primitives that oneDNN executes in each thread.
//
// oneDNN marks each execution as an ITT task, for profilers such as VTune, whether or not one is listening. ITT loads
// the library that INTEL_LIBITTNOTIFY64 names, and looks these functions up in it by name.
#include <cstdint>
#include <cstring>

namespace {

// These begin as ITT's own records do. ITT makes those that are asked for before it has loaded this library.
struct Domain {
  int is_on;
  const char* name;
};

struct Label {
  const char* text;
};

struct TaskId {
  uint64_t parts[3];
};

thread_local uint64_t executed = 0;

}  // namespace

extern "C" {

// Without this function, ITT takes the library for one that is too old to know tasks.
const char* __itt_api_version() { return "opgate"; }

Domain* __itt_domain_create(const char* name) { return new Domain{1, strdup(name)}; }

Label* __itt_string_handle_create(const char* text) { return new Label{strdup(text)}; }

// A task's label is its kind of primitive. A reorder only moves data, and other code may then compute.
void __itt_task_begin(const Domain* domain, TaskId, TaskId /*parent*/, const Label* kind) {
  if (!domain || !kind || std::strcmp(domain->name, "dnnl::primitive::execute")) return;
  if (std::strcmp(kind->text, "reorder")) ++executed;
}

uint64_t opgate_onednn_executed() { return executed; }
}
