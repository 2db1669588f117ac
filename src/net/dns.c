#include "net/dns.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/thread.h"

#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct dns_query {
    char subject[256];
    dns_answer answer;
    atomic_int owners; /* the asker and the thread; whoever leaves last frees it */
};

void dns_free(dns_query *question)
{
    if (question && atomic_fetch_sub(&question->owners, 1) == 1)
        free(question);
}

const dns_answer *dns_result(const dns_query *question)
{
    return question->owners == 1 ? &question->answer : NULL;
}

static int resolve(const char *host, int flags, struct addrinfo **found)
{
    return getaddrinfo(host, NULL,
                       &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, found);
}

static net_address address_of(const struct addrinfo *entry)
{
    net_address raw = {""};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, raw.text, sizeof raw.text, NULL, 0,
                NI_NUMERICHOST);
    return net_address_of(raw.text);
}

static void find_addresses(dns_query *question, int flags)
{
    dns_answer *answer = &question->answer;
    struct addrinfo *found;
    int result = resolve(question->subject, flags, &found);
    answer->failure = result ? gai_strerror(result) : NULL;
    if (result)
        return;
    for (const struct addrinfo *at = found; at && answer->count < DNS_ADDRESSES; at = at->ai_next)
        answer->addresses[answer->count++] = address_of(at);
    freeaddrinfo(found);
}

static void *run_addresses(void *question)
{
    find_addresses(question, 0);
    dns_free(question);
    return NULL;
}

static bool leads_to(const char *name, const char *address)
{
    struct addrinfo *found;
    if (resolve(name, 0, &found))
        return false;
    const struct addrinfo *at = found;
    while (at && strcmp(address_of(at).text, address) != 0)
        at = at->ai_next;
    freeaddrinfo(found);
    return at != NULL;
}

static void *run_name(void *argument)
{
    dns_query *question = argument;
    struct addrinfo *found;
    if (!resolve(question->subject, AI_NUMERICHOST, &found)) {
        char name[sizeof question->answer.name];
        if (!getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof name, NULL, 0,
                         NI_NAMEREQD) &&
            leads_to(name, question->subject))
            memcpy(question->answer.name, name, sizeof name);
        freeaddrinfo(found);
    }
    dns_free(question);
    return NULL;
}

static dns_query *question_about(const char *subject)
{
    dns_query *question = must_alloc(1, sizeof *question);
    text_copy(question->subject, sizeof question->subject, subject);
    question->owners = 1;
    return question;
}

static dns_query *ask(dns_query *question, void *(*run)(void *))
{
    pthread_t thread;
    question->owners = 2;
    if (thread_start(&thread, run, question, NULL) == PQ_OK) {
        pthread_detach(thread);
    } else {
        question->answer.failure = "no thread could be started";
        question->owners = 1;
    }
    return question;
}

dns_query *dns_addresses(const char *host)
{
    dns_query *question = question_about(host);
    find_addresses(question, AI_NUMERICHOST);
    return question->answer.count ? question : ask(question, run_addresses);
}

dns_query *dns_name(const net_address *address)
{
    return ask(question_about(address->text), run_name);
}
