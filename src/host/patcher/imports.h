/* The functions of other modules that matter to tracing, and the jumps that reach them. */
#ifndef GT_HOST_PATCHER_IMPORTS_H
#define GT_HOST_PATCHER_IMPORTS_H

#include "host/patcher/instruction.h"
#include "host/patcher/module.h"

enum gt_import_kind {
	GT_IMPORT_OTHER,
	GT_IMPORT_CATCH = GT_PROBE_CATCH,
	GT_IMPORT_LONGJMP = GT_PROBE_LONGJMP,
	GT_IMPORT_LOADER, /* It looks at who called it. */
};

enum gt_import_kind gt_import_named(const char *name);

/* `slots` maps the address of an entry of the global offset table to its enum gt_import_kind. */
enum gt_import_kind gt_import_of_jump(const struct gt_map *slots,
				      const struct gt_x86_instruction *jump);
/* A linker's stub is that jump, perhaps after an endbr64. Sets `size` to that of both. */
enum gt_import_kind gt_import_of_stub(const struct gt_map *slots, const struct gt_elf *elf,
				      uint64_t address, uint64_t *size);

/* Fills module->unwind_probes, after the scan. False when out of memory. */
bool gt_find_unwind_probes(struct gt_module *module, const struct gt_map *slots);

#endif
