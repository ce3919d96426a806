#include "base/json_check.h"

#include "base/text.h"

#define DEPTH_LIMIT 1024

struct json_checker {
	const char *at;
	const char *end;
};

static bool take_one_of(struct json_checker *in, const char *set)
{
	if (in->at == in->end || !*in->at || !strchr(set, *in->at))
		return false;
	in->at++;
	return true;
}

static bool take(struct json_checker *in, char byte)
{
	if (in->at == in->end || *in->at != byte)
		return false;
	in->at++;
	return true;
}

static void skip_space(struct json_checker *in)
{
	while (in->at < in->end && *in->at <= ' ' && take_one_of(in, " \t\r\n"))
		continue;
}

static bool take_digits(struct json_checker *in)
{
	const char *first = in->at;

	while (in->at < in->end && *in->at >= '0' && *in->at <= '9')
		in->at++;
	return in->at > first;
}

static bool take_number(struct json_checker *in)
{
	take(in, '-');
	if ((!take(in, '0') && !take_digits(in)) || (take(in, '.') && !take_digits(in)))
		return false;
	if (!take(in, 'e') && !take(in, 'E'))
		return true;
	take_one_of(in, "+-");
	return take_digits(in);
}

static bool take_escape(struct json_checker *in)
{
	if (!take(in, 'u'))
		return take_one_of(in, "\"\\/bfnrt");
	for (int i = 0; i < 4; i++)
		if (!take_one_of(in, "0123456789abcdefABCDEF"))
			return false;
	return true;
}

/* After its opening quote. */
static bool take_string(struct json_checker *in)
{
	while (!take(in, '"')) {
		size_t length = in->at < in->end && (unsigned char)*in->at >= ' '
					? gt_utf8_length(in->at, (size_t)(in->end - in->at))
					: 0;

		if (!length)
			return false;
		if (!take(in, '\\'))
			in->at += length;
		else if (!take_escape(in))
			return false;
	}
	return true;
}

static bool take_word(struct json_checker *in, const char *word)
{
	size_t size = strlen(word);

	if ((size_t)(in->end - in->at) < size || memcmp(in->at, word, size) != 0)
		return false;
	in->at += size;
	return true;
}

static bool take_key(struct json_checker *in)
{
	skip_space(in);
	if (!take(in, '"') || !take_string(in))
		return false;
	skip_space(in);
	return take(in, ':');
}

static bool take_value(struct json_checker *in, unsigned depth)
{
	skip_space(in);
	if (take(in, '"'))
		return take_string(in);
	bool is_object = take(in, '{');

	if (!is_object && !take(in, '['))
		return take_word(in, "true") || take_word(in, "false") || take_word(in, "null") ||
		       take_number(in);
	char closer = is_object ? '}' : ']';

	skip_space(in);
	if (take(in, closer))
		return true;
	do {
		if (depth == DEPTH_LIMIT || (is_object && !take_key(in)) ||
		    !take_value(in, depth + 1))
			return false;
		skip_space(in);
	} while (take(in, ','));
	return take(in, closer);
}

const char *gt_json_first_fault(const char *bytes, size_t size)
{
	struct json_checker in = {bytes, bytes + size};

	if (!take_value(&in, 0))
		return in.at;
	skip_space(&in);
	return in.at == in.end ? NULL : in.at;
}

bool gt_json_is_valid(const char *bytes, size_t size)
{
	return size && !gt_json_first_fault(bytes, size);
}
