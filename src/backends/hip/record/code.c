/* Modules and registered fat binaries. Each enters the tape when a device first needs it. */
#include "backends/hip/bundle.h"
#include "backends/hip/record/record.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

struct fat_binary {
	uint32_t magic, version;
	const void *bundle;
};

/* A module on one device. */
struct loaded {
	uint64_t id, device;
	struct gt_hsa_code code;
	struct gt_map kernel_ids;     /* By the index of the kernel. */
	GT_ARRAY(uint64_t) variables; /* Their addresses. */
	struct loaded *next;
};

struct module {
	const void *handle;
	const void *registered; /* A bundle in the program, or NULL for one that is in `copy`. */
	struct gt_buffer copy;
	struct loaded *loaded;
};

static struct gt_map modules; /* By handle. */

static void add_module(const void *handle, const void *registered, struct gt_buffer copy)
{
	struct module *module = calloc(1, sizeof(*module));

	gt_record_lock();
	if (module && gt_map_set(&modules, (uint64_t)handle, 0, (uint64_t)module))
		*module = (struct module){handle, registered, copy, NULL};
	gt_record_unlock();
}

static void register_binary(struct gt_call *call)
{
	gt_call_proceed(call);
	if (call->result)
		add_module((const void *)call->result,
			   ((const struct fat_binary *)call->args[0])->bundle,
			   (struct gt_buffer){0});
}

/* Both copy the code, since the program may free or delete it as soon as the call returns. */
static void load_from_memory(struct gt_call *call)
{
	struct gt_hip_bundle bundle = {0};
	struct gt_buffer copy = {0};
	struct gt_error err;

	if (!gt_call_proceed(call))
		return;
	if (gt_hip_bundle_open(&bundle, (const void *)call->args[1], GT_HIP_SIZE_UNKNOWN, &err) ==
	    0)
		gt_buffer_append(&copy, (const void *)call->args[1], bundle.stored_size);
	else
		gt_note_unreplayable("the code of a module cannot be read: %s", err.message);
	add_module(*(void **)call->args[0], NULL, copy);
	gt_hip_bundle_finish(&bundle);
}

static void load_from_file(struct gt_call *call)
{
	struct gt_buffer copy = {0};
	struct gt_error err;

	if (!gt_call_proceed(call))
		return;
	if (gt_file_read((const char *)call->args[1], GT_HIP_BUNDLE_LIMIT, &copy, &err))
		gt_note_unreplayable("the code of a module cannot be read: %s", err.message);
	add_module(*(void **)call->args[0], NULL, copy);
}

static void add_variable(struct loaded *loaded, const char *name, void *address, uint64_t size)
{
	if (!address || !size || !gt_array_push(&loaded->variables))
		return;
	loaded->variables.items[loaded->variables.count - 1] = (uint64_t)address;
	gt_hip_memory_is_device((uint64_t)address, size);
	gt_record(&(struct gt_op){GT_OP_GLOBAL, .global = {loaded->id, loaded->device,
							   (uint64_t)address, size, name}});
}

static void add_registered_variables(const struct module *module, struct loaded *loaded)
{
	for (const struct gt_hip_symbol *symbol = gt_hip_symbols_of(module->handle); symbol;
	     symbol = symbol->next) {
		void *address = NULL;

		if (symbol->kind == GT_HIP_MANAGED_VARIABLE)
			gt_note_unreplayable("the program has the __managed__ variable %.200s",
					     symbol->name);
		/* HIP ends the process when it is asked for one that the linker dropped. */
		if (symbol->kind != GT_HIP_VARIABLE ||
		    !gt_hsa_code_variable(&loaded->code, symbol->name))
			continue;
		GT_HIP(hipGetSymbolAddress)(&address, symbol->handle);
		add_variable(loaded, symbol->name, address, symbol->size);
	}
}

static void add_module_variables(const struct module *module, struct loaded *loaded)
{
	for (size_t i = 0; i < loaded->code.variables.count; i++) {
		const char *name = loaded->code.variables.items[i].name;
		void *address = NULL;
		size_t size = 0;

		if (strstr(name, ".managed"))
			gt_note_unreplayable("the program has the __managed__ variable %.200s",
					     name);
		else if (!gt_starts_with(name, "__hip_cuid_"))
			GT_HIP(hipModuleGetGlobal)(&address, &size, (hipModule_t)module->handle,
						   name);
		add_variable(loaded, name, address, size);
	}
}

static int define(const struct module *module, struct loaded *loaded, struct gt_error *err)
{
	const void *bytes = module->registered ? module->registered : module->copy.data;
	struct gt_hip_bundle bundle;
	int status = gt_hip_bundle_open(
		&bundle, bytes, module->registered ? GT_HIP_SIZE_UNKNOWN : module->copy.size, err);
	const struct gt_hip_bundle_entry *entry =
		status ? NULL
		       : gt_hip_bundle_entry_for(&bundle, gt_hip_device_target(loaded->device));

	/* A kernel has the same parameters on every GPU. */
	if (!status)
		status = gt_hsa_code_read(&loaded->code,
					  (entry ? entry : bundle.entries.items)->code, err);
	if (!status) {
		loaded->id = gt_record_new_id();
		gt_record_code(
			&(struct gt_op){GT_OP_CODE, .code_image = {loaded->id, loaded->device,
								   bundle.stored_size, "", ""}},
			bytes);
	}
	gt_hip_bundle_finish(&bundle);
	/* Without code for this GPU the program's call will fail, and ours would too. */
	if (status || !entry)
		return status;
	int mode = gt_hip_own_calls_begin(), previous = gt_hip_enter_device(loaded->device);

	(module->registered ? add_registered_variables : add_module_variables)(module, loaded);
	gt_hip_enter_device(previous);
	gt_hip_own_calls_end(mode);
	return 0;
}

/* NULL when the module is not known, or its code cannot be read. */
static struct loaded *load(const void *handle, uint64_t device)
{
	struct module *module = (struct module *)gt_map_get(&modules, (uint64_t)handle, 0);
	struct loaded *loaded = module ? module->loaded : NULL;
	struct gt_error err;

	while (loaded && loaded->device != device)
		loaded = loaded->next;
	if (module && !loaded && (loaded = calloc(1, sizeof(*loaded)))) {
		loaded->device = device;
		loaded->next = module->loaded;
		module->loaded = loaded;
		if (define(module, loaded, &err))
			gt_note_unreplayable("the code of a module cannot be read: %s",
					     err.message);
	}
	return loaded && loaded->id ? loaded : NULL;
}

struct gt_hip_kernel gt_hip_kernel(const void *handle, uint64_t device)
{
	const struct gt_hip_symbol *symbol = gt_hip_symbol(handle);
	struct loaded *loaded = symbol ? load(symbol->module, device) : NULL;
	const struct gt_hsa_kernel *facts =
		loaded ? gt_hsa_code_kernel(&loaded->code, symbol->name) : NULL;
	uint64_t *id =
		facts ? gt_map_put(&loaded->kernel_ids, facts - loaded->code.kernels.items, 0)
		      : NULL;

	if (!id)
		return (struct gt_hip_kernel){0};
	if (!*id) {
		*id = gt_record_new_id();
		gt_record(&(struct gt_op){GT_OP_KERNEL, .kernel = {*id, loaded->id, facts->name}});
	}
	return (struct gt_hip_kernel){
		*id, facts,
		facts->param_count ? &loaded->code.params.items[facts->first_param] : NULL};
}

uint64_t gt_hip_variable_address(const void *handle, uint64_t device)
{
	const struct gt_hip_symbol *symbol = gt_hip_symbol(handle);
	struct loaded *loaded =
		symbol && symbol->kind == GT_HIP_VARIABLE ? load(symbol->module, device) : NULL;
	void *address = NULL;

	if (loaded && loaded->variables.count)
		GT_HIP(hipGetSymbolAddress)(&address, handle);
	return (uint64_t)address;
}

/* The program may use the address before it launches anything from that code. */
static void get_variable(struct gt_call *call)
{
	bool in_module = strstr(call->function->name, "Module");
	const struct gt_hip_symbol *symbol =
		in_module ? NULL : gt_hip_symbol((const void *)call->args[1]);

	if (!gt_call_proceed(call) || (!in_module && !symbol))
		return;
	gt_record_lock();
	load(in_module ? (const void *)call->args[2] : symbol->module, gt_hip_own_device());
	gt_record_unlock();
}

static void unload(struct gt_call *call)
{
	gt_record_lock();
	struct module *module = (struct module *)gt_map_get(&modules, call->args[0], 0);

	gt_map_remove(&modules, call->args[0], 0);
	for (struct loaded *loaded = module ? module->loaded : NULL, *next; loaded; loaded = next) {
		next = loaded->next;
		if (loaded->id)
			gt_record(&(struct gt_op){GT_OP_DESTROY,
						  .destroy = {GT_OBJECT_CODE, loaded->id}});
		for (size_t i = 0; i < loaded->variables.count; i++)
			gt_hip_memory_forget(loaded->variables.items[i]);
		free(loaded->variables.items);
		gt_map_finish(&loaded->kernel_ids);
		gt_hsa_code_finish(&loaded->code);
		free(loaded);
	}
	if (module)
		gt_buffer_finish(&module->copy);
	free(module);
	gt_record_unlock();
	gt_call_proceed(call);
}

const struct gt_hook gt_hip_code_hooks[] = {
	{"__hipRegisterFatBinary", register_binary},
	{"__hipUnregisterFatBinary", unload},
	{"hipModuleLoad", load_from_file},
	{"hipModuleLoadData", load_from_memory},
	{"hipModuleLoadDataEx", load_from_memory},
	{"hipModuleLoadFatBinary", load_from_memory},
	{"hipModuleUnload", unload},
	{"hipModuleGetGlobal", get_variable},
	{"hipGetSymbolAddress", get_variable},
	{NULL, NULL},
};
