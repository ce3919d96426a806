#include "stream/catalog.h"
#include "unit.h"

static const char *line(const struct gt_catalog *catalog, size_t index)
{
	return gt_catalog_text(catalog, catalog->warnings.items[index]).bytes;
}

TEST(only_numbers_and_file_names_may_differ)
{
	struct gt_catalog catalog = {0};

	for (int pass = 0; pass < 2; pass++) {
		gt_catalog_warn(&catalog, "my run: offset 40: cut off");
		gt_catalog_warn(&catalog, "b.json: offset 96: cut off");
		gt_catalog_warn(&catalog, "my run: offset 512: cut off");
		gt_catalog_warn(&catalog, "my run: called cuOne_v2");
		gt_catalog_warn(&catalog, "my run: called cuOne_v3");
	}
	assert_int_equal(catalog.warnings.count, 3);
	assert_string_equal(line(&catalog, 0),
			    "my run: offset 40: cut off (3 like this: also b.json, 512)");
	assert_string_equal(line(&catalog, 2), "my run: called cuOne_v3");
	gt_catalog_finish(&catalog);
}

TEST(memory_is_bounded)
{
	struct gt_catalog catalog = {0};

	for (int i = 0; i < 200000; i++) {
		gt_catalog_warn(&catalog, "a.tape: process %d: %0100d", i, 0);
		gt_catalog_warn(&catalog, "a.tape: called name%d", i);
	}
	assert_in_range(catalog.names.bytes, 0, 17 << 20);
	assert_non_null(strstr(line(&catalog, 0), " (at least "));
	assert_int_equal(catalog.warnings.count, 1001);
	assert_string_equal(line(&catalog, 1000), "further warnings were left out");
	gt_catalog_finish(&catalog);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_numbers_and_file_names_may_differ),
		cmocka_unit_test(memory_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
