#include "base/clock.h"
#include "base/find_pointer.h"
#include "base/names.h"
#include "base/number.h"
#include "base/order.h"
#include "base/quick_lock.h"
#include "base/text.h"
#include "unit.h"

#include <pthread.h>
#include <sched.h>

TEST(map_agrees_with_an_array)
{
	uint64_t model[300] = {0}, seed = 1;
	struct gt_map map = {0};

	for (uint64_t step = 1; step < 50000; step++) {
		uint64_t key = next_random(&seed) % GT_COUNT_OF(model);

		assert_int_equal(gt_map_get(&map, key / 7, key % 7), model[key]);
		if (next_random(&seed) % 2) {
			assert_true(gt_map_set(&map, key / 7, key % 7, step));
			model[key] = step;
		} else {
			assert_int_equal(gt_map_remove(&map, key / 7, key % 7), model[key] != 0);
			model[key] = 0;
		}
	}
	gt_map_finish(&map);
}

TEST(equal_strings_share_a_name)
{
	struct gt_names names = {0};
	gt_name name = gt_names_add(&names, "a\0b", 3);

	assert_int_not_equal(gt_names_add(&names, "a", 1), name);
	assert_int_equal(gt_names_add(&names, "a\0b", 3), name);
	assert_int_equal(gt_names_get(&names, name).size, 3);
	gt_names_finish(&names);
}

/* So many that some share the 32 bits of hash that the table keeps. */
TEST(many_names_stay_apart)
{
	struct gt_names names = {0};

	for (int round = 0; round < 2; round++)
		for (uint64_t number = 1; number <= 300000; number++)
			assert_int_equal(gt_names_add(&names, (char *)&number, sizeof(number)),
					 number);
	gt_names_finish(&names);
}

static void expect_escaped(void (*escape)(struct gt_buffer *, const char *, size_t),
			   const char *text, const char *expected)
{
	struct gt_buffer out = {0};

	escape(&out, text, strlen(text));
	assert_string_equal(gt_buffer_string(&out), expected);
	gt_buffer_finish(&out);
}

TEST(text_stays_text)
{
	expect_escaped(gt_text_json, "a\\c\"\x01\xff\xc3\xa9",
		       "\"a\\\\c\\\"\\u0001\xef\xbf\xbd\xc3\xa9\"");
	expect_escaped(gt_text_csv, "=cmd(\"x\")", "\"'=cmd(\"\"x\"\")\"");
	expect_escaped(gt_text_terminal, "\x1b[2J\xc2\x9b\xc3\xa9", "\\x1b[2J\\xc2\\x9b\xc3\xa9");
	expect_escaped(gt_text_utf8, "\xed\xa0", "\xef\xbf\xbd\xef\xbf\xbd");
}

/* A short text is looked at byte by byte, and a longer one by words. */
TEST(a_byte_is_escaped_alike_anywhere_in_a_text)
{
	struct gt_buffer alone = {0}, among = {0};
	char text[19];

	for (size_t round = 0; round < sizeof(text) * 256 * 2; round++) {
		size_t place = round / 512, quotes = round % 2;
		__typeof__(gt_text_json) *escape = quotes ? gt_text_json : gt_text_terminal;

		memset(text, 'a', sizeof(text));
		text[place] = (char)(round / 2);
		alone.size = among.size = 0;
		escape(&alone, text + place, 1);
		escape(&among, text, sizeof(text));
		assert_int_equal(among.size, alone.size + sizeof(text) - 1);
		assert_memory_equal(among.data + quotes + place, alone.data + quotes,
				    alone.size - 2 * quotes);
	}
	gt_buffer_finish(&alone);
	gt_buffer_finish(&among);
}

TEST(numbers_are_written_as_printf_writes_them)
{
	char room[32], expected[32];

	for (uint64_t round = 0, power = 1, seed = 1; round < 20 * 50; round++) {
		uint64_t value =
			round % 50 < 2 ? power - round % 50 : next_random(&seed) >> round % 64;
		struct gt_buffer out = GT_BUFFER_IN(room);

		gt_buffer_uint(&out, value);
		snprintf(expected, sizeof(expected), "%ju", (uintmax_t)value);
		assert_string_equal(gt_buffer_string(&out), expected);
		power *= round % 50 == 49 ? 10 : 1;
	}
}

TEST(numbers_parse_exactly)
{
	uint64_t size;
	int64_t ns;

	assert_true(gt_parse_size("1.5M", &size) && size == 1572864);
	assert_true(gt_parse_duration("1700000000.123456789", &ns) && ns == 1700000000123456789);
	assert_true(gt_parse_duration("-20ms", &ns) && ns == -20000000);
	assert_true(gt_parse_duration("1.5h", &ns) && ns == 5400000000000);
	assert_true(gt_parse_duration("2 \xce\xbcs", &ns) && ns == 2000);
	assert_false(gt_parse_uint("18446744073709551616", &size));
	assert_false(gt_parse_uint("-1", &size));
	assert_false(gt_parse_size("M", &size));
	assert_string_equal(gt_label_duration(1255000).text, "1.26 ms");
	assert_string_equal(gt_real_digits(0.1).text, "0.1");
	assert_string_equal(gt_real_digits(0.1 + 0.2).text, "0.30000000000000004");
}

struct place {
	char padding[3];
	uint64_t address;
};

static int by_address(const void *left, const void *right)
{
	const struct place *a = left, *b = right;

	return gt_compare_unsigned(a->address, b->address);
}

TEST(a_search_of_a_sorted_array_agrees_with_counting)
{
	GT_ARRAY(struct place) places = {0};
	uint64_t seed = 1;

	while (places.count < 40) {
		gt_array_sort(&places, by_address);
		for (uint64_t step = 0; step < 16; step++) {
			uint64_t key = step << 60;
			size_t expected = 0;

			for (size_t i = 0; i < places.count; i++)
				expected += places.items[i].address <= key;
			assert_int_equal(gt_array_count_up_to(&places, address, key), expected);
		}
		gt_array_push(&places)->address = next_random(&seed) % 16 << 60;
	}
	free(places.items);
}

TEST(inserting_and_removing_keep_an_array_sorted)
{
	GT_ARRAY(struct place) places = {0};

	for (uint64_t step = 0; step < 40; step++) {
		uint64_t address = (step * 7 + 20) % 40;
		size_t index = gt_array_count_up_to(&places, address, address);

		gt_array_insert(&places, index)->address = address;
	}
	for (size_t odd = 20; odd--;)
		gt_array_remove(&places, &places.items[2 * odd + 1]);
	assert_int_equal(places.count, 20);
	for (size_t i = 0; i < places.count; i++)
		assert_int_equal(places.items[i].address, 2 * i);
	free(places.items);
}

TEST(a_search_for_pointers_agrees_with_a_look_at_each_word)
{
	uint64_t words[200], seed = 1;

	for (int round = 0; round < 3000; round++) {
		struct gt_interval span = {next_random(&seed) >> (1 + round % 40),
					   1 + (next_random(&seed) >> (20 + round % 41))};
		uint64_t edges[] = {span.address - 1, span.address, span.address + span.size - 1,
				    span.address + span.size};
		size_t size = next_random(&seed) % sizeof(words), from = round % 5 * 8,
		       first = size;

		for (size_t i = GT_COUNT_OF(words); i--;) {
			words[i] =
				next_random(&seed) % 50 ? next_random(&seed) : edges[seed % 7 % 4];
			if (8 * i >= from && 8 * i + 8 <= size &&
			    words[i] - span.address < span.size)
				first = 8 * i;
		}
		assert_int_equal(gt_find_pointer(words, from, size, span), first);
	}
}

TEST(a_buffer_leaves_its_array_when_it_outgrows_it)
{
	char room[8];
	struct gt_buffer text = GT_BUFFER_IN(room);

	gt_buffer_text(&text, "short");
	assert_ptr_equal(gt_buffer_string(&text), room);
	gt_buffer_text(&text, " and then long");
	assert_string_equal(gt_buffer_string(&text), "short and then long");
	gt_buffer_finish(&text);
	text = GT_BUFFER_IN(room);
	gt_buffer_finish(&text);
}

static struct gt_quick_lock counting;

static void *count_under_lock(void *count)
{
	for (int i = 0; i < 200; i++) {
		gt_quick_lock(&counting);
		int seen = *(int *)count;

		if (i % 10 == 0)
			sched_yield();
		*(int *)count = seen + 1;
		gt_quick_unlock(&counting);
	}
	return NULL;
}

TEST(a_quick_lock_excludes_and_defers_signals)
{
	pthread_t threads[4];
	int count = 0;

	assert_true(gt_quick_lock_try(&counting));
	for (size_t i = 0; i < GT_COUNT_OF(threads); i++)
		pthread_create(&threads[i], NULL, count_under_lock, &count);
	assert_false(gt_quick_lock_try(&counting));
	assert_false(gt_quick_lock_until(&counting, gt_clock_monotonic() + GT_NS_PER_MS));
	assert_true(gt_signals.depth == 1 && gt_signals.mutexes == 1 && !count);
	gt_quick_unlock(&counting);
	for (size_t i = 0; i < GT_COUNT_OF(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(count, 800);
	assert_true(!gt_signals.depth && !gt_signals.mutexes);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_agrees_with_an_array),
		cmocka_unit_test(equal_strings_share_a_name),
		cmocka_unit_test(many_names_stay_apart),
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(a_byte_is_escaped_alike_anywhere_in_a_text),
		cmocka_unit_test(numbers_are_written_as_printf_writes_them),
		cmocka_unit_test(numbers_parse_exactly),
		cmocka_unit_test(a_search_of_a_sorted_array_agrees_with_counting),
		cmocka_unit_test(inserting_and_removing_keep_an_array_sorted),
		cmocka_unit_test(a_search_for_pointers_agrees_with_a_look_at_each_word),
		cmocka_unit_test(a_buffer_leaves_its_array_when_it_outgrows_it),
		cmocka_unit_test(a_quick_lock_excludes_and_defers_signals),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
