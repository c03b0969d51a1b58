#include "base/dates.h"

#include "base/sorted.h"

#include <stdio.h>
#include <string.h>

#define DAY 86400.0

static bool take(const char **text, char c)
{
    bool is_there = fs_upper(**text) == c;
    *text += is_there;
    return is_there;
}

static bool take_number(const char **text, int fewest, int most, int *out)
{
    int digits = 0;
    for (*out = 0; digits < most && fs_is_digit(**text); digits++, ++*text)
        *out = *out * 10 + (**text - '0');
    return digits >= fewest;
}

static double take_fraction(const char **text)
{
    double fraction = 0;
    double place = 1;
    if ((**text == '.' || **text == ',') && fs_is_digit((*text)[1]))
        for (++*text; fs_is_digit(**text); ++*text) {
            place /= 10;
            fraction += (**text - '0') * place;
        }
    return fraction;
}

/* The days from 1970 to the first of a month, which may be the 13th. */
static int days_until(int year, int month)
{
    /* In a year that begins in March, the leap day comes last. */
    int years = year - (month <= 2);
    int months = (month + 9) % 12;
    return years * 365 + years / 4 - years / 100 + years / 400 + (153 * months + 2) / 5 - 719468;
}

typedef struct {
    int year, month, day;
} date;

static bool take_year_first(const char **text, date *out)
{
    if (!take_number(text, 4, 4, &out->year))
        return false;
    char mark = **text == '/' ? '/' : '-';
    return take(text, mark) && take_number(text, 1, 2, &out->month) && take(text, mark) &&
           take_number(text, 1, 2, &out->day);
}

static bool take_month_name(const char **text, int *out)
{
    static const char *const names[] = {"JAN", "FEB", "MAR", "APR", "MAY", "JUN",
                                        "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"};
    for (*out = 1; *out <= 12; ++*out) {
        const char *rest = *text;
        const char *name = names[*out - 1];
        if (take(&rest, name[0]) && take(&rest, name[1]) && take(&rest, name[2])) {
            *text = rest;
            return true;
        }
    }
    return false;
}

/* Not "01/02/2027", in which either number may be the month. */
static bool take_day_first(const char **text, date *out)
{
    if (!take_number(text, 1, 2, &out->day))
        return false;
    char mark = **text;
    if (!(take(text, '.') || take(text, ' ') || take(text, '-')))
        return false;
    return (mark == '.' ? take_number(text, 1, 2, &out->month)
                        : take_month_name(text, &out->month)) &&
           take(text, mark) && take_number(text, 4, 4, &out->year);
}

static bool take_day(const char **text, double *out)
{
    date it;
    bool is_year_first = strspn(*text, "0123456789") > 2;
    if (!(is_year_first ? take_year_first(text, &it) : take_day_first(text, &it)) || it.month < 1 ||
        it.month > 12 || it.day < 1)
        return false;
    int days = days_until(it.year, it.month) + it.day - 1;
    *out = days * DAY;
    return days < days_until(it.year, it.month + 1);
}

static bool add_time_of_day(const char **text, double *out)
{
    int hour;
    int minute;
    int second = 0;
    if (!take_number(text, 1, 2, &hour) || !take(text, ':') || !take_number(text, 2, 2, &minute))
        return false;
    if (take(text, ':')) {
        if (!take_number(text, 2, 2, &second))
            return false;
        *out += take_fraction(text);
    }
    *out += hour * 3600 + minute * 60 + second;
    return hour < 24 && minute < 60 && second <= 60;
}

static bool read_zone(const char *text, fs_date *out)
{
    text += strspn(text, " ");
    out->has_zone = *text != '\0';
    if (!*text || fs_same_word(text, "Z") || fs_same_word(text, "UTC"))
        return true;
    int sign = *text == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    if (!(take(&text, '+') || take(&text, '-')) || !take_number(&text, 2, 2, &hours) ||
        ((take(&text, ':') || *text) && !take_number(&text, 2, 2, &minutes)))
        return false;
    out->offset = sign * (hours * 3600 + minutes * 60);
    return !*text && hours < 24 && minutes < 60;
}

bool fs_date_parse(const char *text, fs_date *out)
{
    *out = (fs_date){0};
    if (!take_day(&text, &out->local))
        return false;
    out->has_time = *text != '\0';
    return !*text || ((take(&text, 'T') || take(&text, ' ')) &&
                      add_time_of_day(&text, &out->local) && read_zone(text, out));
}

bool fs_clock_time_parse(const char *text, bool is_from_slurm, double *out)
{
    int days = 0;
    int first;
    int second;
    int third;
    if (!take_number(&text, 1, 6, &first))
        return false;
    bool has_days = take(&text, '-');
    if (has_days) {
        days = first;
        if (!take_number(&text, 1, 2, &first))
            return false;
    }
    if (!take(&text, ':') || !take_number(&text, 2, 2, &second) || second >= 60)
        return false;
    if (take(&text, ':')) {
        if (!take_number(&text, 2, 2, &third) || third >= 60)
            return false;
        *out = days * DAY + first * 3600.0 + second * 60 + third;
    } else if (is_from_slurm && !has_days) {
        *out = first * 60.0 + second;
    } else {
        return false;
    }
    *out += take_fraction(&text);
    return !*text;
}

const char *fs_date_format(double time, char text[FS_DATE_SIZE])
{
    int days = (int)(time / 86400);
    int minutes = (int)((time - days * 86400.0) / 60);
    int year = 1970 + days / 366;
    int month = 1;
    while (days_until(year + 1, 1) <= days)
        year++;
    while (month < 12 && days_until(year, month + 1) <= days)
        month++;
    snprintf(text, FS_DATE_SIZE, "%d-%02d-%02dT%02d:%02dZ", year, month,
             days - days_until(year, month) + 1, minutes / 60, minutes % 60);
    return text;
}
