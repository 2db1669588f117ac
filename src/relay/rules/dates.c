#include "relay/rules/dates.h"

#include "base/bytes.h"

#include <ctype.h>
#include <strings.h>

enum { DAY_SECONDS = 24 * 60 * 60 };

struct tm date_of_day(const struct tm *created, int day)
{
    struct tm date = *created;
    if (day == 0 || day == created->tm_mday)
        return date;
    time_t latest = timegm(&date) + DAY_SECONDS;
    for (int months = 1; months >= -1; months--) {
        date = *created;
        date.tm_mon += months;
        date.tm_mday = day;
        if (timegm(&date) <= latest) /* which also spills "31 April" into May, as LDM does */
            break;
    }
    return date;
}

bool date_field(const struct tm *date, const char *selector, size_t size, char to[DATE_FIELD_MAX])
{
    static const char *const fields[][2] = {{"yyyy", "%Y"}, {"yy", "%y"}, {"mm", "%m"},
                                            {"mmm", "%b"},  {"dd", "%d"}, {"ddd", "%j"},
                                            {"hh", "%H"}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (strlen(fields[i][0]) == size && strncasecmp(selector, fields[i][0], size) == 0) {
            strftime(to, DATE_FIELD_MAX, fields[i][1], date);
            to[0] = (char)tolower((unsigned char)to[0]);
            return true;
        }
    }
    return false;
}
