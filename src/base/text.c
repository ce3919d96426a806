#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

#define REPLACEMENT "\xef\xbf\xbd"

size_t gt_utf8_length(const char *bytes, size_t size)
{
	const unsigned char *in = (const unsigned char *)bytes;
	size_t length = in[0] >= 0xf0 ? 4 : in[0] >= 0xe0 ? 3 : 2;

	if (in[0] < 0x80)
		return 1;
	if (in[0] < 0xc2 || in[0] > 0xf4 || size < length)
		return 0;
	for (size_t i = 1; i < length; i++)
		if ((in[i] & 0xc0) != 0x80)
			return 0;
	bool overlong = (in[0] == 0xe0 && in[1] < 0xa0) || (in[0] == 0xf0 && in[1] < 0x90);
	bool not_a_character = (in[0] == 0xed && in[1] > 0x9f) || (in[0] == 0xf4 && in[1] > 0x8f);

	return overlong || not_a_character ? 0 : length;
}

void gt_text_code_point(struct gt_buffer *out, uint32_t code_point)
{
	static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};

	if (code_point > 0x10ffff || (code_point >= 0xd800 && code_point < 0xe000))
		code_point = 0xfffd;
	int more = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);

	gt_buffer_byte(out, (char)(lead[more] | code_point >> (6 * more)));
	while (more--)
		gt_buffer_byte(out, (char)(0x80 | (code_point >> (6 * more) & 0x3f)));
}

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Whether all of it is printable ASCII but `"` and `\`, as nearly all is. It tests eight bytes at a
 * time, by their highest bits; a carry from one byte into the next can only make it false. */
static inline bool is_ordinary(const char *bytes, size_t size)
{
	uint64_t word, found = 0;

	if (size < sizeof(word))
		return false;
	for (size_t at = 0; at < size; at += sizeof(word)) {
		memcpy(&word, bytes + GT_MIN(at, size - sizeof(word)), sizeof(word));
		found |= word | (word - EACH_BYTE(' ')) | (word + EACH_BYTE(1)) |
			 ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
			 ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1));
	}
	return !(found & EACH_BYTE(0x80));
}

/* Copies text, handing each ASCII character that is not `plain` to `escape`. */
static inline void transcribe(struct gt_buffer *out, const char *bytes, size_t size,
			      bool (*plain)(char), void (*escape)(struct gt_buffer *, char))
{
	size_t copied = 0;

	for (size_t i = 0; i < size;) {
		bool ascii = (unsigned char)bytes[i] < 0x80;
		size_t length = ascii ? plain(bytes[i]) : gt_utf8_length(bytes + i, size - i);

		if (GT_LIKELY(length)) {
			i += length;
			continue;
		}
		gt_buffer_append(out, bytes + copied, i - copied);
		if (ascii)
			escape(out, bytes[i]);
		else
			gt_buffer_text(out, REPLACEMENT);
		copied = ++i;
	}
	if (copied < size)
		gt_buffer_append(out, bytes + copied, size - copied);
}

static bool always_plain(char byte)
{
	(void)byte;
	return true;
}

void gt_text_utf8(struct gt_buffer *out, const char *bytes, size_t size)
{
	uint64_t word, found = 0;
	size_t at = 0;

	for (; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, bytes + at, sizeof(word));
		found |= word;
	}
	while (at < size)
		found |= (unsigned char)bytes[at++];
	if (found & EACH_BYTE(0x80))
		transcribe(out, bytes, size, always_plain, gt_buffer_byte);
	else
		gt_buffer_append(out, bytes, size);
}

static bool json_plain(char byte)
{
	return byte >= ' ' && byte != '"' && byte != '\\' && byte != 0x7f;
}

static void json_escape(struct gt_buffer *out, char byte)
{
	if (byte == '"' || byte == '\\')
		gt_buffer_append(out, (char[]){'\\', byte}, 2);
	else
		gt_buffer_printf(out, "\\u%04x", byte);
}

void gt_text_json(struct gt_buffer *out, const char *bytes, size_t size)
{
	gt_buffer_byte(out, '"');
	if (is_ordinary(bytes, size))
		gt_buffer_append(out, bytes, size);
	else
		transcribe(out, bytes, size, json_plain, json_escape);
	gt_buffer_byte(out, '"');
}

static bool csv_plain(char byte)
{
	return (byte >= ' ' && byte != '"' && byte != 0x7f) || byte == '\n' || byte == '\t';
}

static void csv_escape(struct gt_buffer *out, char byte)
{
	if (byte == '"')
		gt_buffer_text(out, "\"\"");
	else
		gt_buffer_printf(out, "\\x%02x", byte);
}

void gt_text_csv(struct gt_buffer *out, const char *bytes, size_t size)
{
	gt_buffer_byte(out, '"');
	if (size && bytes[0] && strchr("=+-@\t", bytes[0]))
		gt_buffer_byte(out, '\'');
	transcribe(out, bytes, size, csv_plain, csv_escape);
	gt_buffer_byte(out, '"');
}

static bool html_plain(char byte)
{
	return byte >= ' ' && byte != '<' && byte != '>' && byte != '&' && byte != '"' &&
	       byte != '\'' && byte != 0x7f;
}

static void html_escape(struct gt_buffer *out, char byte)
{
	gt_buffer_printf(out, byte < ' ' || byte == 0x7f ? "\\x%02x" : "&#%d;", byte);
}

void gt_text_html(struct gt_buffer *out, const char *bytes, size_t size)
{
	transcribe(out, bytes, size, html_plain, html_escape);
}

void gt_text_terminal(struct gt_buffer *out, const char *bytes, size_t size)
{
	const unsigned char *in = (const unsigned char *)bytes;
	size_t copied = 0;

	for (size_t i = is_ordinary(bytes, size) ? size : 0; i < size; i++) {
		if (GT_LIKELY(in[i] >= ' ' && in[i] < 0x7f))
			continue;
		size_t length = gt_utf8_length(bytes + i, size - i);
		bool c1_control = length == 2 && in[i] == 0xc2 && in[i + 1] < 0xa0;

		if (length > 1 && !c1_control) {
			i += length - 1;
			continue;
		}
		gt_buffer_append(out, bytes + copied, i - copied);
		gt_buffer_printf(out, "\\x%02x", in[i]);
		copied = i + 1;
	}
	if (copied < size)
		gt_buffer_append(out, bytes + copied, size - copied);
}

static struct gt_label scaled(const char *sign, uint64_t value, const char *const units[],
			      size_t unit_count)
{
	struct gt_label label;
	uint64_t scale = 1;
	size_t unit = 0;

	for (; unit + 1 < unit_count && value / scale >= 1000; unit++)
		scale *= 1000;
	if (!unit) {
		snprintf(label.text, sizeof(label.text), "%s%" PRIu64 " %s", sign, value, units[0]);
		return label;
	}
	uint64_t hundredths = (value / (scale / 1000) + 5) / 10;

	snprintf(label.text, sizeof(label.text), "%s%" PRIu64 ".%02u %s", sign, hundredths / 100,
		 (unsigned)(hundredths % 100), units[unit]);
	return label;
}

struct gt_label gt_label_duration(int64_t ns)
{
	static const char *const units[] = {"ns", "us", "ms", "s"};

	return scaled(ns < 0 ? "-" : "", ns < 0 ? -(uint64_t)ns : (uint64_t)ns, units,
		      GT_COUNT_OF(units));
}

struct gt_label gt_label_bytes(uint64_t bytes)
{
	static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};

	return scaled("", bytes, units, GT_COUNT_OF(units));
}

unsigned gt_text_distance(const char *a, const char *b)
{
	unsigned row[256];
	size_t length = strlen(b);

	if (length >= GT_COUNT_OF(row))
		return UINT_MAX;
	for (size_t j = 0; j <= length; j++)
		row[j] = (unsigned)j;
	for (; *a; a++) {
		unsigned diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			unsigned replace = diagonal + (tolower((unsigned char)*a) !=
						       tolower((unsigned char)b[j - 1]));

			diagonal = row[j];
			row[j] = GT_MIN(replace, GT_MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

void gt_text_shell(struct gt_buffer *out, const char *path)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-";
	const char *quote = path[strspn(path, plain)] ? "'" : "";

	gt_buffer_printf(out, "%s%s", quote, *path == '-' ? "./" : "");
	for (; *path; path++)
		if (*path == '\'')
			gt_buffer_text(out, "'\\''");
		else
			gt_buffer_byte(out, *path);
	gt_buffer_text(out, quote);
}

void gt_print_line(FILE *out, const char *format, ...)
{
	struct gt_buffer line = {0};
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int size = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (size < 0)
		return;
	gt_text_terminal(&line, text, size);
	gt_buffer_byte(&line, '\n');
	fputs(gt_buffer_string(&line), out);
	gt_buffer_finish(&line);
	free(text);
}
