/* The reader of ELF files, on this program and on a small file with each kind of damage. */
#include "base/elf_file.h"
#include "base/file.h"
#include "unit.h"

#include <stdlib.h>

#define NAMES "\0exported\0hidden"

static const struct sample {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	Elf64_Shdr sections[4];
	Elf64_Sym symbols[2];
	char names[sizeof(NAMES)];
} sample = {
	.header = {ELFMAG, .e_phoff = offsetof(struct sample, segment),
		   .e_shoff = offsetof(struct sample, sections), .e_phentsize = sizeof(Elf64_Phdr),
		   .e_phnum = 1, .e_shentsize = sizeof(Elf64_Shdr), .e_shnum = 4},
	.segment = {PT_INTERP},
	.sections = {{0},
		     {.sh_type = SHT_STRTAB,
		      .sh_offset = offsetof(struct sample, names),
		      .sh_size = sizeof(NAMES)},
		     {.sh_type = SHT_DYNSYM,
		      .sh_offset = offsetof(struct sample, symbols),
		      .sh_size = sizeof(Elf64_Sym),
		      .sh_link = 1},
		     {.sh_type = SHT_SYMTAB,
		      .sh_offset = offsetof(struct sample, symbols),
		      .sh_size = 2 * sizeof(Elf64_Sym),
		      .sh_link = 1}},
	.symbols = {{.st_name = 1}, {.st_name = 10}},
	.names = NAMES,
};

/* On a misaligned, exact copy, so that a sanitizer sees any careless read. */
static bool has_symbol(const void *bytes, size_t size, const char *name)
{
	char *block = malloc(size + 1);
	struct gt_elf_symbols symbols = {0};
	struct gt_elf_file file;
	bool found = false;

	if (gt_elf_file_init(&file, memcpy(block + 1, bytes, size), size))
		gt_elf_file_best_symbols(&file, &symbols);
	for (size_t i = 0; i < symbols.count; i++)
		found |= !strcmp(gt_elf_string(symbols.names, gt_elf_symbol(&symbols, i).st_name),
				 name);
	free(block);
	return found;
}

TEST(this_program_has_its_functions)
{
	struct gt_text self;
	struct gt_error err;

	assert_int_equal(gt_file_map("/proc/self/exe", &self, &err), 0);
	assert_true(has_symbol(self.bytes, self.size, "main"));
	assert_false(has_symbol(self.bytes, self.size, "mai"));
	gt_file_unmap(self);
}

TEST(a_stripped_file_gives_its_exported_symbols)
{
	struct sample stripped = sample;

	stripped.header.e_shnum--;
	assert_true(has_symbol(&sample, sizeof(sample), "hidden"));
	assert_false(has_symbol(&stripped, sizeof(stripped), "hidden"));
	assert_true(has_symbol(&stripped, sizeof(stripped), "exported"));
}

TEST(the_headers_tell_where_they_end)
{
	struct gt_elf_file file;
	Elf64_Phdr segment;

	assert_false(gt_elf_file_init(&file, "", GT_ELF_SIZE_UNKNOWN));
	assert_true(gt_elf_file_init(&file, &sample, GT_ELF_SIZE_UNKNOWN));
	assert_int_equal(gt_elf_file_headers_end(&file), offsetof(struct sample, symbols));
	assert_true(gt_elf_file_segment(&file, 0, &segment) && segment.p_type == PT_INTERP);
	assert_false(gt_elf_file_segment(&file, 1, &segment));
	file.size = offsetof(struct sample, sections) - 1;
	assert_false(gt_elf_file_segment(&file, 0, &segment));
}

TEST(what_lies_outside_the_file_is_absent)
{
	size_t whole = offsetof(struct sample, names) + sizeof(NAMES);
	struct sample damaged[] = {sample, sample, sample, sample, sample, sample, sample};

	for (size_t size = 0; size <= whole; size++)
		assert_int_equal(has_symbol(&sample, size, "hidden"), size == whole);
	damaged[0].header.e_shoff = -sizeof(Elf64_Shdr);
	damaged[1].header.e_shentsize++;
	damaged[2].sections[3].sh_size = -sizeof(Elf64_Sym);
	damaged[3].sections[3].sh_link = 4;
	damaged[4].sections[1].sh_offset = UINT64_MAX;
	damaged[5].sections[1].sh_size--;
	damaged[6].symbols[1].st_name = UINT32_MAX;
	for (size_t i = 0; i < GT_COUNT_OF(damaged); i++)
		assert_false(has_symbol(&damaged[i], whole, "hidden"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(this_program_has_its_functions),
		cmocka_unit_test(a_stripped_file_gives_its_exported_symbols),
		cmocka_unit_test(the_headers_tell_where_they_end),
		cmocka_unit_test(what_lies_outside_the_file_is_absent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
