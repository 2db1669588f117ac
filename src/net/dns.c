#include "net/dns.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/thread.h"

#include <netdb.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct lookup {
    char subject[256];
    lookup_answer answer;
    atomic_int owners; /* the asker and the thread; whoever leaves last frees it */
};

void lookup_free(lookup *question)
{
    if (question && atomic_fetch_sub(&question->owners, 1) == 1)
        free(question);
}

const lookup_answer *lookup_result(const lookup *question)
{
    return question->owners == 1 ? &question->answer : NULL;
}

static int resolve(const char *host, int flags, struct addrinfo **found)
{
    return getaddrinfo(host, NULL,
                       &(struct addrinfo){.ai_flags = flags, .ai_socktype = SOCK_STREAM}, found);
}

static usw_address address_of(const struct addrinfo *entry)
{
    usw_address raw = {""};
    getnameinfo(entry->ai_addr, entry->ai_addrlen, raw.text, sizeof raw.text, NULL, 0,
                NI_NUMERICHOST);
    return usw_address_of(raw.text);
}

static void find_addresses(lookup *question, int flags)
{
    lookup_answer *answer = &question->answer;
    struct addrinfo *found;
    int result = resolve(question->subject, flags, &found);
    answer->failure = result ? gai_strerror(result) : NULL;
    if (result)
        return;
    for (const struct addrinfo *at = found; at && answer->count < LOOKUP_ADDRESSES;
         at = at->ai_next)
        answer->addresses[answer->count++] = address_of(at);
    freeaddrinfo(found);
}

static void *run_addresses(void *question)
{
    find_addresses(question, 0);
    lookup_free(question);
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
    lookup *question = argument;
    struct addrinfo *found;
    if (!resolve(question->subject, AI_NUMERICHOST, &found)) {
        char name[sizeof question->answer.name];
        if (!getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof name, NULL, 0,
                         NI_NAMEREQD) &&
            leads_to(name, question->subject))
            memcpy(question->answer.name, name, sizeof name);
        freeaddrinfo(found);
    }
    lookup_free(question);
    return NULL;
}

static lookup *question_about(const char *subject)
{
    lookup *question = must_alloc(1, sizeof *question);
    text_copy(question->subject, sizeof question->subject, subject);
    question->owners = 1;
    return question;
}

static lookup *ask(lookup *question, void *(*run)(void *))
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

lookup *lookup_addresses(const char *host)
{
    lookup *question = question_about(host);
    find_addresses(question, AI_NUMERICHOST);
    return question->answer.count ? question : ask(question, run_addresses);
}

lookup *lookup_name(const usw_address *address)
{
    return ask(question_about(address->text), run_name);
}
