/* Bundles and code objects, on what hipcc makes of tests/programs/hip/module.hip. */
#include "unit.h"

#ifdef GPUTAPE_HAS_HIP
#include "backends/hip/bundle.h"
#include "backends/hsa/code_object.h"
#include "backends/hsa/msgpack.h"
#include "base/file.h"

#include <elf.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

static struct gt_buffer plain;
static struct gt_error err;

/* On an exact copy, so that a sanitizer sees any read past the end. */
static int read_all(const void *bytes, size_t size, struct gt_hsa_code *code)
{
	void *copy = memcpy(malloc(size + !size), bytes, size);
	struct gt_hip_bundle bundle;
	int status = gt_hip_bundle_open(&bundle, copy, size, &err);

	*code = (struct gt_hsa_code){0};
	if (!status)
		status = gt_hsa_code_read(code, bundle.entries.items->code, &err);
	gt_hip_bundle_finish(&bundle);
	free(copy);
	return status;
}

static void assert_is_the_module(struct gt_buffer bytes)
{
	struct gt_hip_bundle bundle;
	struct gt_hsa_code code;

	if (!plain.size)
		skip();
	assert_int_equal(read_all(bytes.data, bytes.size, &code), 0);
	const struct gt_hsa_kernel *kernel = gt_hsa_code_kernel(&code, "advance");
	const struct gt_hsa_param *params = code.params.items;

	assert_string_equal(code.target, "amdgcn-amd-amdhsa--gfx90a");
	assert_true(kernel && kernel->param_count == 2 && kernel->argument_bytes == 12 &&
		    kernel->registers);
	assert_true(params[0].is_pointer && !params[1].is_pointer && params[1].offset == 8);
	assert_int_equal(gt_hsa_code_variable(&code, "step")->size, sizeof(float));
	assert_null(gt_hsa_code_variable(&code, "advance.kd"));
	gt_hsa_code_finish(&code);
	assert_int_equal(gt_hip_bundle_open(&bundle, bytes.data, GT_HIP_SIZE_UNKNOWN, &err), 0);
	assert_int_equal(bundle.stored_size, bytes.size);
	assert_non_null(gt_hip_bundle_entry_for(&bundle, "gfx90a:sramecc+:xnack-"));
	assert_null(gt_hip_bundle_entry_for(&bundle, "gfx90"));
	gt_hip_bundle_finish(&bundle);
}

static bool fits(const char *code, const char *gpu)
{
	return gt_hip_target_fits((struct gt_text){code, strlen(code)}, gpu);
}

TEST(code_fits_a_gpu_by_its_features_and_its_family)
{
	assert_true(fits("amdgcn-amd-amdhsa--gfx90a:xnack-", "gfx90a:sramecc+:xnack-"));
	assert_true(fits("gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"));
	assert_false(fits("gfx90a:xnack+", "gfx90a:sramecc+:xnack-"));
	assert_false(fits("gfx90a:sramecc+:xnack+", "gfx90a:sramecc+:xnack-"));
	assert_true(fits("gfx11-generic", "gfx1151"));
	assert_true(fits("gfx10-3-generic", "gfx1030"));
	assert_true(fits("gfx9-4-generic:xnack-", "gfx950:sramecc+:xnack-"));
	assert_false(fits("gfx11-generic", "gfx90a:sramecc+:xnack-"));
	assert_false(fits("gfx12-generic", "gfx1100"));
}

static struct gt_buffer compressed(uint16_t version, uint16_t method)
{
	static char data[1 << 16];
	uint64_t size = sizeof(data), width = version == 3 ? 8 : 4, hash = 0;
	struct gt_buffer out = {0};

	if (method)
		size = ZSTD_compress(data, size, plain.data, plain.size, 3);
	else
		compress((Bytef *)data, &size, (const Bytef *)plain.data, plain.size);
	gt_buffer_text(&out, "CCOB");
	gt_buffer_append(&out, (uint16_t[]){version, method}, 4);
	if (version > 1)
		gt_buffer_append(&out, &(uint64_t){16 + 2 * width + size}, width);
	gt_buffer_append(&out, &(uint64_t){plain.size}, width);
	gt_buffer_append(&out, &hash, sizeof(hash));
	gt_buffer_append(&out, data, size);
	return out;
}

TEST(every_form_of_bundle_gives_the_same_kernel)
{
	assert_is_the_module(plain);
	for (int form = 0; form < 6; form++) {
		struct gt_buffer bytes = compressed(1 + form / 2, form % 2);

		assert_is_the_module(bytes);
		gt_buffer_finish(&bytes);
	}
}

TEST(a_cut_is_refused_and_damage_is_survived)
{
	uint64_t seed = 1, refused = 0;
	struct gt_hsa_code code;

	if (!plain.size)
		skip();
	struct gt_buffer forms[] = {plain, compressed(1, 0), compressed(1, 1), compressed(3, 1)};

	for (struct gt_buffer *form = forms; form < forms + GT_COUNT_OF(forms); form++) {
		for (size_t size = 0; size < form->size; size += 1 + size / 64) {
			assert_int_equal(read_all(form->data, size, &code), -1);
			gt_hsa_code_finish(&code);
		}
		for (int round = 0; round < (form == forms ? 20000 : 200); round++) {
			char *byte = &form->data[next_random(&seed) % form->size], given = *byte;

			*byte = (char)next_random(&seed);
			refused += read_all(form->data, form->size, &code) != 0;
			gt_hsa_code_finish(&code);
			*byte = given;
		}
		if (form != forms)
			gt_buffer_finish(form);
	}
	assert_true(refused > 500);
}

TEST(a_tiny_bundle_gets_no_huge_window)
{
	/* Version 1 with zstd and 24 bytes; a frame with a window of 1 GiB and one raw block. */
	static const char bytes[] = "CCOB\1\0\1\0\30\0\0\0somehash\x28\xb5\x2f\xfd\0\xa0\xc1\0\0"
				    "__CLANG_OFFLOAD_BUNDLE__";
	struct gt_hip_bundle bundle;

	assert_int_equal(gt_hip_bundle_open(&bundle, bytes, sizeof(bytes) - 1, &err), -1);
	assert_int_equal(bundle.unpacked.size, 0);
	gt_hip_bundle_finish(&bundle);
}

TEST(notes_that_overlap_are_read_only_once)
{
	struct {
		Elf64_Ehdr head;
		Elf64_Shdr sections[100];
		char empty_notes[1200];
	} file = {.head = {ELFMAG "\2", ET_DYN, 224, .e_shoff = sizeof(Elf64_Ehdr),
			   .e_phentsize = sizeof(Elf64_Phdr), .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = 100}};
	struct gt_hsa_code code;

	for (size_t i = 0; i < GT_COUNT_OF(file.sections); i++)
		file.sections[i] =
			(Elf64_Shdr){.sh_type = SHT_NOTE,
				     .sh_offset = sizeof(file) - sizeof(file.empty_notes),
				     .sh_size = sizeof(file.empty_notes)};
	assert_int_equal(read_all(&file, sizeof(file), &code), -1);
	assert_non_null(strstr(err.message, "notes overlap"));
	gt_hsa_code_finish(&code);
}

TEST(messagepack_is_skipped_by_its_types)
{
	/* [nil, -1, 1.0f, bin "x", fixext 1, {"a": [300]}], then 7 */
	static const unsigned char items[] = {0x96, 0xc0, 0xff, 0xca, 0x3f, 0x80, 0,	0,
					      0xc4, 1,	  'x',	0xd4, 5,    6,	  0x81, 0xa1,
					      'a',  0xdc, 0,	1,    0xcd, 1,	  44,	7};
	static const unsigned char boast[] = {0xdd, 0xff, 0xff, 0xff, 0xff, 1};
	struct gt_msgpack in = {items, items + sizeof(items), false};

	gt_msgpack_skip(&in);
	assert_int_equal(gt_msgpack_unsigned(&in), 7);
	assert_true(!in.failed && in.next == in.end);
	in = (struct gt_msgpack){boast, boast + sizeof(boast), false};
	assert_true(gt_msgpack_array(&in) == 0 && in.failed);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(code_fits_a_gpu_by_its_features_and_its_family),
		cmocka_unit_test(every_form_of_bundle_gives_the_same_kernel),
		cmocka_unit_test(a_cut_is_refused_and_damage_is_survived),
		cmocka_unit_test(a_tiny_bundle_gets_no_huge_window),
		cmocka_unit_test(notes_that_overlap_are_read_only_once),
		cmocka_unit_test(messagepack_is_skipped_by_its_types),
	};
	char path[4096];

	(void)argc;
	snprintf(path, sizeof(path), "%s/module.co", dirname(argv[0]));
	gt_file_read(path, 1 << 20, &plain, &err);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	print_message("[  SKIPPED ] the HIP back end was not built\n");
	return 0;
}
#endif
