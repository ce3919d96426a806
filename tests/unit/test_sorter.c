#include "base/buffer.h"
#include "stream/sort_batch.h"
#include "unit.h"

#include <stdlib.h>

#define RECORDS 6000
#define LONGEST_RECORD 20000

enum order {
	SHUFFLED,
	FEW_KEYS,
	ASCENDING,
	DESCENDING,
	ORDERS
};

static struct gt_sort_key key_of(uint64_t index, enum order order)
{
	uint64_t seed = index, first = next_random(&seed), second = next_random(&seed);

	if (order == SHUFFLED)
		return (struct gt_sort_key){(int64_t)first, (int64_t)second};
	if (order == FEW_KEYS)
		return (struct gt_sort_key){first % 2 ? INT64_MIN : INT64_MAX, (int64_t)second % 3};
	return (struct gt_sort_key){0, (int64_t)(index / 3) * (order == ASCENDING ? 1 : -1)};
}

/* The record's index, then bytes that depend on it. A few are larger than a small budget. */
static size_t fill_record(unsigned char *record, uint64_t index)
{
	size_t size = index % 2500 == 2499 ? LONGEST_RECORD : sizeof(index) + index % 41;

	memset(record, (int)(index % 251), size);
	memcpy(record, &index, sizeof(index));
	return size;
}

static void check_order(struct gt_sorter *sorter, enum order order)
{
	static unsigned char expected[LONGEST_RECORD];
	uint64_t count = 0, previous = 0;
	struct gt_sorted record;
	struct gt_error err;

	for (; gt_sorter_next(sorter, &record, &err) == 1; count++) {
		uint64_t index = *(const uint64_t *)record.bytes;
		struct gt_sort_key key = key_of(index, order), before = key_of(previous, order);

		assert_int_equal((uintptr_t)record.bytes % 8, 0);
		assert_memory_equal(&record.key, &key, sizeof(key));
		assert_int_equal(record.size, fill_record(expected, index));
		assert_memory_equal(record.bytes, expected, record.size);
		if (count && !gt_sort_key_less(before, key))
			assert_true(!gt_sort_key_less(key, before) && previous < index);
		previous = index;
	}
	assert_int_equal(count, RECORDS);
	assert_int_equal(gt_sorter_next(sorter, &record, &err), 0);
}

TEST(any_budget_gives_a_stable_order_twice)
{
	static const size_t budgets[] = {0, 100 << 10, 4 << 20};
	static unsigned char record[LONGEST_RECORD];
	struct gt_error err;

	for (size_t i = 0; i < GT_COUNT_OF(budgets) * ORDERS; i++) {
		struct gt_sorter *sorter = gt_sorter_create(budgets[i / ORDERS], &err);

		for (uint64_t index = 0; index < RECORDS; index++)
			assert_int_equal(gt_sorter_add(sorter, key_of(index, i % ORDERS), record,
						       fill_record(record, index), &err),
					 0);
		check_order(sorter, i % ORDERS);
		gt_sorter_rewind(sorter);
		check_order(sorter, i % ORDERS);
		gt_sorter_destroy(sorter);
	}
}

TEST(records_may_be_empty_and_so_may_the_sorter)
{
	struct gt_sorted record;
	struct gt_error err;

	for (int64_t count = 0; count <= 1000; count += 1000) {
		struct gt_sorter *sorter = gt_sorter_create(0, &err);

		for (int64_t i = count; i--;)
			gt_sorter_add(sorter, (struct gt_sort_key){i, 0}, NULL, 0, &err);
		for (int64_t i = 0; i < count; i++) {
			assert_int_equal(gt_sorter_next(sorter, &record, &err), 1);
			assert_int_equal(record.key.major, i);
		}
		assert_int_equal(gt_sorter_next(sorter, &record, &err), 0);
		gt_sorter_destroy(sorter);
	}
}

TEST(a_missing_temporary_folder_is_named_with_the_remedy)
{
	struct gt_error err;
	struct gt_sorter *sorter = gt_sorter_create(0, &err);
	int status = 0;

	setenv("TMPDIR", "/no/such/folder", 1);
	for (int i = 0; i < 1000 && !status; i++)
		status = gt_sorter_add(sorter, (struct gt_sort_key){0}, NULL, 0, &err);
	unsetenv("TMPDIR");
	assert_int_equal(status, -1);
	assert_non_null(strstr(err.message, "/no/such/folder"));
	assert_non_null(strstr(err.message, "TMPDIR"));
	gt_sorter_destroy(sorter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_budget_gives_a_stable_order_twice),
		cmocka_unit_test(records_may_be_empty_and_so_may_the_sorter),
		cmocka_unit_test(a_missing_temporary_folder_is_named_with_the_remedy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
