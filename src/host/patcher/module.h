/* One file's functions, and all that is known about each. */
#ifndef GT_HOST_PATCHER_MODULE_H
#define GT_HOST_PATCHER_MODULE_H

#include "host/image.h"
#include "host/patcher/unwind.h"
#include "stream/catalog.h"

#include <limits.h>

struct gt_symbol {
	uint64_t address;
	uint64_t size;
	const char *name;
	bool is_local;
};

struct gt_module_function {
	uint64_t address;
	uint64_t size;
	uint64_t room;	  /* Up to the next function. */
	const char *name; /* As the file spells it, or FILE+0xADDRESS. */
	const char
		*source; /* Of its compilation unit; NULL unless that was looked for and found. */
	const struct gt_symbol *symbols;
	size_t symbol_count;
	struct gt_unwind_entry unwind; /* Its size is 0 when there is none. */

	/* From gt_module_scan. */
	bool has_loop;
	uint64_t first_side_entry; /* The lowest offset past 0 that is reached from elsewhere. */
	uint64_t displaced;	   /* How many bytes must move to its stub. */
	bool is_fragment;	   /* No call enters it: a cold part, a linker's stub, _start. */
	bool overlaps;		   /* With another function, or it has several entries. */
	bool needs_caller;	   /* Its result depends on its return address. */
	const char *obstacle;	   /* Why it cannot be patched, or NULL. */

	/* From the selection. */
	bool is_wanted;
	bool is_patched;
};

/* A catch or a longjmp: it tells the runtime that calls end without returning. */
struct gt_unwind_probe {
	struct gt_module_function place; /* Only its address and what is displaced count. */
	int32_t probe_name;
};

/* The sections of the linker's stubs; NULL after the last. */
extern const char *const gt_stub_sections[];

struct gt_module {
	struct gt_elf elf;
	struct gt_elf debug; /* Zeroed unless `elf` is stripped and has a debug file. */
	char debug_path[PATH_MAX];
	const char *name; /* Without its folder. */
	GT_ARRAY(struct gt_symbol) symbols;
	GT_ARRAY(struct gt_module_function) functions; /* By address. */
	GT_ARRAY(struct gt_unwind_probe) unwind_probes;
	struct gt_catalog names;
	struct gt_arena arena;
};

/* Finds the functions. Borrows `path` and `bytes`; call gt_module_finish whatever it returns. */
int gt_module_init(struct gt_module *module, const char *path, const void *bytes, size_t size,
		   struct gt_error *err);
void gt_module_finish(struct gt_module *module);

/* The last function that starts at or before `address`, if it reaches that far. */
struct gt_module_function *gt_module_function_at(const struct gt_module *module, uint64_t address);

/* A name as people read it. It lasts as long as the module. */
const char *gt_module_demangle(struct gt_module *module, const char *name, bool with_parameters);

/* Decodes every function, to learn which can be patched. */
int gt_module_scan(struct gt_module *module, struct gt_error *err);

#endif
