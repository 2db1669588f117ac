/* Which peers an ALLOW or ACCEPT line means: a block of addresses, a name, or LDM's pattern. */
#include "relay/config/host.h"

#include "base/alloc.h"
#include "base/units.h"
#include "net/tcp.h"
#include "product/pattern.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { MAPPED_BITS = 96, ADDRESS_BITS = 128 };

struct host_rule {
    enum { HOST_BLOCK, HOST_LOOPBACK, HOST_NAME, HOST_PATTERN } kind;
    struct in6_addr block; /* IPv4 is mapped */
    unsigned bits;
    char *name; /* or the pattern, as written; or the block's address, as patterns see it */
    pattern *expression;
    bool needs_name;
};

/* Returns the address's width in bits, or 0 if it is none. */
static unsigned read_address(const char *text, size_t length, struct in6_addr *address)
{
    char copy[INET6_ADDRSTRLEN + 1];
    if (length >= 2 && text[0] == '[' && text[length - 1] == ']') {
        text++;
        length -= 2;
    }
    if (length >= sizeof copy)
        return 0;
    snprintf(copy, sizeof copy, "%.*s", (int)length, text);
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (inet_pton(AF_INET, copy, &address->s6_addr[12]) == 1)
        return ADDRESS_BITS - MAPPED_BITS;
    return inet_pton(AF_INET6, copy, address) == 1 ? ADDRESS_BITS : 0;
}

static pq_status parse_block(const char *text, host_rule *rule, pq_error *error)
{
    size_t length = strcspn(text, "/");
    unsigned width = read_address(text, length, &rule->block);
    uint64_t bits = width;
    if (!width)
        return error_set(error, PQ_INVALID,
                         "\"%s\" is not an address or a block such as 192.0.2.0/24", text);
    if (text[length] && (parse_count(text + length + 1, &bits, NULL) != PQ_OK || bits > width))
        return error_set(error, PQ_INVALID, "in \"%s\", the prefix length must be from 0 to %u",
                         text, width);
    rule->kind = HOST_BLOCK;
    rule->bits = (unsigned)bits + ADDRESS_BITS - width;
    char numeric[INET6_ADDRSTRLEN];
    inet_ntop(AF_INET6, &rule->block, numeric, sizeof numeric);
    rule->name = must_copy(net_address_of(numeric).text);
    return PQ_OK;
}

static pq_status parse_pattern(const char *text, host_rule *rule, pq_error *error)
{
    rule->kind = HOST_PATTERN;
    rule->name = must_copy(text);
    if (strcmp(text, "*") == 0)
        return PQ_OK;
    if (text[0] == '*')
        return error_set(error, PQ_INVALID,
                         "host \"%s\" is a wildcard, not a pattern: for a domain, write "
                         "\\.example\\.org$",
                         text);
    rule->needs_name = strpbrk(text, LETTERS) || strstr(text, "[^");
    return pattern_compile(text, PATTERN_ANY_CASE, &rule->expression, error);
}

static size_t name_length(const char *name)
{
    size_t length = strlen(name);
    return length && name[length - 1] == '.' ? length - 1 : length;
}

static bool same_name(const char *a, const char *b)
{
    return name_length(a) == name_length(b) && strncasecmp(a, b, name_length(a)) == 0;
}

static pq_status parse_rule(const char *text, host_rule *rule, pq_error *error)
{
    if (!text[strspn(text, DIGITS ".")] || strchr(text, '/') ||
        read_address(text, strlen(text), &rule->block))
        return parse_block(text, rule, error);
    if (text[strspn(text, LETTERS DIGITS "-._:")])
        return parse_pattern(text, rule, error);
    if (strchr(text, ':'))
        return error_set(error, PQ_INVALID,
                         "\"%s\" is not an address, and a port has no place here", text);
    rule->kind = same_name(text, "localhost") ? HOST_LOOPBACK : HOST_NAME;
    rule->needs_name = rule->kind == HOST_NAME;
    rule->name = must_copy(text);
    return PQ_OK;
}

pq_status host_rule_parse(const char *text, host_rule **rule, pq_error *error)
{
    *rule = must_alloc(1, sizeof **rule);
    pq_status status = parse_rule(text, *rule, error);
    if (status != PQ_OK) {
        host_rule_free(*rule);
        *rule = NULL;
    }
    return status;
}

void host_rule_free(host_rule *rule)
{
    if (!rule)
        return;
    pattern_free(rule->expression);
    free(rule->name);
    free(rule);
}

static bool in_block(const host_rule *rule, const struct in6_addr *address)
{
    unsigned whole = rule->bits / 8, rest = rule->bits % 8;
    return memcmp(address, &rule->block, whole) == 0 &&
           (!rest || (address->s6_addr[whole] ^ rule->block.s6_addr[whole]) >> (8 - rest) == 0);
}

static bool matches(const host_rule *rule, const struct in6_addr *peer, const char *address,
                    const char *name)
{
    switch (rule->kind) {
    case HOST_BLOCK:
        return in_block(rule, peer);
    case HOST_LOOPBACK:
        return IN6_IS_ADDR_LOOPBACK(peer) || strcmp(address, "127.0.0.1") == 0;
    case HOST_NAME:
        return name && same_name(rule->name, name);
    case HOST_PATTERN:
        /* A pattern of digits is about addresses: anyone can own the name 192.0.2.example.net. */
        return pattern_matches(rule->expression, address) ||
               (name && rule->needs_name && pattern_matches(rule->expression, name));
    }
    return false;
}

bool host_rule_matches(const host_rule *rule, const char *address, const char *name)
{
    struct in6_addr peer;
    return read_address(address, strcspn(address, "%"), &peer) &&
           matches(rule, &peer, net_address_of(address).text, name);
}

/* This is asked of every pair of ALLOW lines, so it parses and formats nothing. */
bool host_rule_covers(const host_rule *whole, const host_rule *part)
{
    if (whole->kind == HOST_PATTERN && !whole->expression)
        return true;
    if (part->kind == HOST_BLOCK && part->bits == ADDRESS_BITS)
        return matches(whole, &part->block, part->name, NULL);
    if (whole->kind != part->kind)
        return false;
    if (whole->kind == HOST_BLOCK)
        return whole->bits <= part->bits && in_block(whole, &part->block);
    return whole->kind == HOST_PATTERN ? !strcmp(whole->name, part->name)
                                       : same_name(whole->name, part->name);
}

bool host_rule_needs_name(const host_rule *rule)
{
    return rule->needs_name;
}
