/* A resolver to preload. In the folder $TEST_NAMES, a file called NAME.test holds that name's
 * address, and a file called by an address holds its name. No question reaches real DNS. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool look_up(const char *question, char *answer, size_t size)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("TEST_NAMES"), question);
    FILE *file = fopen(path, "re");
    bool found = file && fgets(answer, (int)size, file);
    if (file)
        fclose(file);
    return found;
}

int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
                struct addrinfo **pai)
{
    struct addrinfo numeric = req ? *req : (struct addrinfo){0};
    numeric.ai_flags |= AI_NUMERICHOST;
    int result = REAL(getaddrinfo)(name, service, &numeric, pai);
    if (!result || (req && (req->ai_flags & AI_NUMERICHOST)))
        return result;
    char address[64];
    if (!look_up(name, address, sizeof address))
        return EAI_AGAIN;
    return REAL(getaddrinfo)(address, service, &numeric, pai);
}

int getnameinfo(const struct sockaddr *sa, socklen_t salen, char *host, socklen_t hostlen,
                char *serv, socklen_t servlen, int flags)
{
    int result = REAL(getnameinfo)(sa, salen, host, hostlen, serv, servlen,
                                   (flags & ~NI_NAMEREQD) | NI_NUMERICHOST);
    if (result || (flags & NI_NUMERICHOST))
        return result;
    return look_up(host, host, hostlen) ? 0 : EAI_NONAME;
}
