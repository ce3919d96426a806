/* An x86-64 executable or shared library in memory. Nothing in it is trusted. */
#ifndef GT_HOST_PATCHER_ELF_H
#define GT_HOST_PATCHER_ELF_H

#include "base/elf_file.h"

struct gt_elf {
	const char *path;
	struct gt_elf_file file;
	const Elf64_Phdr *segments;
	const Elf64_Shdr *sections;
	size_t section_count;
	const Elf64_Dyn *dynamic;
	size_t dynamic_count;	 /* Before the first DT_NULL. */
	size_t dynamic_capacity; /* With every DT_NULL. */
	struct gt_text dynamic_strings;
};

/* The file stays mapped until the process ends. */
int gt_elf_map(const char *path, struct gt_text *content, struct gt_error *err);

/* Borrows `path` and `bytes`, which are aligned to 8. Refuses what cannot be instrumented. */
int gt_elf_init(struct gt_elf *elf, const char *path, const void *bytes, size_t size,
		struct gt_error *err);
/* For a file of which only the sections are wanted. */
int gt_elf_init_sections(struct gt_elf *elf, const char *path, const void *bytes, size_t size,
			 struct gt_error *err);
int gt_elf_damaged(const struct gt_elf *elf, uint64_t offset, const char *what,
		   struct gt_error *err);

/* These return NULL or an empty text for what is absent. */
const Elf64_Phdr *gt_elf_segment(const struct gt_elf *elf, uint32_t type);
const Elf64_Shdr *gt_elf_section(const struct gt_elf *elf, const char *name);
const Elf64_Dyn *gt_elf_dynamic(const struct gt_elf *elf, int64_t tag);
/* From `address` to the end of its segment, if that has all of the PF_ `flags`. */
struct gt_text gt_elf_memory(const struct gt_elf *elf, uint64_t address, uint32_t flags);
/* The section that `section` links to. */
const Elf64_Shdr *gt_elf_linked(const struct gt_elf *elf, const Elf64_Shdr *section);
/* Accepts NULL. Tables of symbols and relocations are aligned. */
struct gt_text gt_elf_content(const struct gt_elf *elf, const Elf64_Shdr *section);

#endif
