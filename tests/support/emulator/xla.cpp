// Calls an FFI handler as XLA does on a GPU, through the structs of the installed JAX's header.

#include <cstdint>
#include <vector>

#include "xla/ffi/api/c_api.h"

namespace {

struct Context {
  void* state;
  void* stream;
  int ordinal;
  std::vector<char> scratch;
};

template <typename Args>
Context& context(Args* args, size_t size) {
  if (args->struct_size < size) __builtin_trap();
  return *reinterpret_cast<Context*>(args->ctx);
}

}  // namespace

// Gives the message of an error, or null. The first of the `count` buffers is the only operand.
extern "C" const char* execute(XLA_FFI_Handler* handler, void* state, void* stream, int ordinal,
                               int count, void** addresses) {
  static char message[256];
  XLA_FFI_Api api{};
  api.XLA_FFI_State_Get = [](XLA_FFI_State_Get_Args* args) -> XLA_FFI_Error* {
    args->state = context(args, XLA_FFI_State_Get_Args_STRUCT_SIZE).state;
    return nullptr;
  };
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
    args->stream = context(args, XLA_FFI_Stream_Get_Args_STRUCT_SIZE).stream;
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* args) -> XLA_FFI_Error* {
    args->device_ordinal = context(args, XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE).ordinal;
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Allocate =
      [](XLA_FFI_DeviceMemory_Allocate_Args* args) -> XLA_FFI_Error* {
    auto& scratch = context(args, XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE).scratch;
    scratch.resize(args->size);
    args->data = scratch.data();
    return nullptr;
  };
  api.XLA_FFI_DeviceMemory_Free = [](XLA_FFI_DeviceMemory_Free_Args* args) -> XLA_FFI_Error* {
    auto& scratch = context(args, XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE).scratch;
    if (args->data != scratch.data() || args->size != scratch.size()) __builtin_trap();
    scratch.clear();
    return nullptr;
  };
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) {
    __builtin_strncpy(message, args->message, sizeof(message) - 1);
    return reinterpret_cast<XLA_FFI_Error*>(message);
  };

  std::vector<XLA_FFI_Buffer> buffers(count);
  std::vector<void*> pointers(count);
  for (int at = 0; at < count; ++at) {
    buffers[at].data = addresses[at];
    pointers[at] = &buffers[at];
  }
  Context call{state, stream, ordinal};
  XLA_FFI_CallFrame frame{};
  frame.api = &api;
  frame.ctx = reinterpret_cast<XLA_FFI_ExecutionContext*>(&call);
  frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
  frame.args.size = 1;
  frame.args.args = pointers.data();
  frame.rets.size = count - 1;
  frame.rets.rets = pointers.data() + 1;
  const char* error = reinterpret_cast<const char*>(handler(&frame));
  return call.scratch.empty() ? error : "the scratch memory was not freed";
}
