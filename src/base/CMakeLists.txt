gputape_layer(base dep::pcre2-8)
