#include "host/patcher/imports.h"

enum gt_import_kind gt_import_named(const char *name)
{
	static const struct {
		const char *name;
		enum gt_import_kind import;
	} known[] = {
		{"__cxa_begin_catch", GT_IMPORT_CATCH}, {"longjmp", GT_IMPORT_LONGJMP},
		{"_longjmp", GT_IMPORT_LONGJMP},	{"siglongjmp", GT_IMPORT_LONGJMP},
		{"__longjmp_chk", GT_IMPORT_LONGJMP},	{"dlopen", GT_IMPORT_LOADER},
		{"dlmopen", GT_IMPORT_LOADER},		{"dlsym", GT_IMPORT_LOADER},
		{"dlvsym", GT_IMPORT_LOADER},
	};

	for (size_t i = 0; i < GT_COUNT_OF(known); i++)
		if (strcmp(name, known[i].name) == 0)
			return known[i].import;
	return GT_IMPORT_OTHER;
}

enum gt_import_kind gt_import_of_jump(const struct gt_map *slots,
				      const struct gt_x86_instruction *jump)
{
	if (jump->flow != GT_FLOW_INDIRECT_JUMP || jump->base != GT_BASE_RIP)
		return GT_IMPORT_OTHER;
	return (enum gt_import_kind)gt_map_get(slots, (uint64_t)jump->displacement, 0);
}

enum gt_import_kind gt_import_of_stub(const struct gt_map *slots, const struct gt_elf *elf,
				      uint64_t address, uint64_t *size)
{
	static const char endbr64[] = {(char)0xf3, 0x0f, 0x1e, (char)0xfa};
	struct gt_text code = gt_elf_memory(elf, address, PF_X);
	struct gt_x86_instruction jump;

	if (!slots->count || code.size < sizeof(endbr64))
		return GT_IMPORT_OTHER;
	size_t at = memcmp(code.bytes, endbr64, sizeof(endbr64)) == 0 ? sizeof(endbr64) : 0;

	if (!gt_x86_decode((struct gt_text){code.bytes + at, code.size - at}, address + at, &jump))
		return GT_IMPORT_OTHER;
	*size = at + jump.size;
	return gt_import_of_jump(slots, &jump);
}

static bool add_unwind_probe(struct gt_module *module, struct gt_module_function place,
			     enum gt_import_kind import)
{
	if (import != GT_IMPORT_CATCH && import != GT_IMPORT_LONGJMP)
		return true;
	struct gt_unwind_probe *unwind_probe = gt_array_push(&module->unwind_probes);

	if (unwind_probe)
		*unwind_probe = (struct gt_unwind_probe){place, (int32_t)import};
	return unwind_probe;
}

static bool find_in_stubs(struct gt_module *module, const struct gt_map *slots,
			  const Elf64_Shdr *section)
{
	uint64_t step = section->sh_entsize == 8 ? 8 : 16, size = 0;

	for (uint64_t at = 0; at < gt_elf_content(&module->elf, section).size; at += step) {
		uint64_t address = section->sh_addr + at;
		enum gt_import_kind import = gt_import_of_stub(slots, &module->elf, address, &size);

		if (size <= step &&
		    !add_unwind_probe(
			    module,
			    (struct gt_module_function){.address = address, .displaced = size},
			    import))
			return false;
	}
	return true;
}

bool gt_find_unwind_probes(struct gt_module *module, const struct gt_map *slots)
{
	for (const char *const *name = gt_stub_sections; *name; name++) {
		const Elf64_Shdr *section = gt_elf_section(&module->elf, *name);

		if (section && !find_in_stubs(module, slots, section))
			return false;
	}
	/* Where the C++ library is linked statically. */
	for (size_t i = 0; i < module->functions.count; i++) {
		const struct gt_module_function *function = &module->functions.items[i];

		if (!function->obstacle && !function->overlaps && !function->is_fragment &&
		    !add_unwind_probe(module, *function, gt_import_named(function->name)))
			return false;
	}
	return true;
}
