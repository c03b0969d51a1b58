#include "report/moves.h"

#include "base/sorted.h"
#include "cloud/moves.h"

#include <math.h>

void fs_moves_write(const fs_cloud *cloud, fs_output *output)
{
    size_t count = 0;
    for (const fs_move *move = cloud->moves; move; move = move->next)
        count += move->is_new && !move->awaits_room;
    const fs_move **moves = FS_NEW(cloud->arena, const fs_move *, count);
    size_t left = count;
    for (const fs_move *move = cloud->moves; move && moves; move = move->next)
        if (move->is_new && !move->awaits_room)
            moves[--left] = move;
    fs_output_list(output, "move");
    for (size_t i = 0; moves && i < count; i++)
        fs_output_item(output, json_pack("{s:s, s:s, s:s, s:s, s:b}", "id", moves[i]->run->spec->id,
                                         "from", moves[i]->stand_in->host->facts->name, "to",
                                         moves[i]->run->host->facts->name, "for", moves[i]->cause,
                                         "begins", moves[i]->has_begun));
}

static json_t *write_notice(double seconds)
{
    return seconds > floor(seconds) ? json_real(seconds) : json_integer((json_int_t)seconds);
}

void fs_drained_write(const fs_cloud *cloud, fs_output *output)
{
    for (const fs_booking_state *drain = cloud->bookings;
         drain < cloud->bookings + cloud->booking_count; drain++)
        for (size_t i = 0; i < drain->clearing_count; i++)
            if (drain->clearing[i].is_shelved)
                fs_output_item(output, json_pack("{s:s, s:s, s:s, s:o}", "id",
                                                 drain->clearing[i].run->spec->id, "for", drain->id,
                                                 "cause", "drain", "notice",
                                                 write_notice(drain->clearing[i].notice)));
}

json_t *fs_move_hosts_write(const fs_cloud *cloud)
{
    json_t *names = json_object();
    json_t *list = json_array();
    bool ok = names && list;
    for (const fs_move *move = cloud->moves; move && ok; move = move->next) {
        const fs_run *on = move->awaits_room ? move->stand_in : move->run;
        const char *name = on ? on->host->facts->name : NULL;
        if (name && !json_object_get(names, name))
            ok = !json_object_set_new(names, name, json_true()) &&
                 !json_array_append_new(list, json_string(name));
    }
    json_decref(names);
    if (ok)
        return list;
    json_decref(list);
    return NULL;
}

static const char *step_of(const fs_clearing *it)
{
    const fs_move *move = it->run->move;
    if (move && !move->awaits_room)
        return "migrate";
    if (it->is_stopped || it->is_shelved)
        return it->is_stopped ? "stopped" : "shelve";
    return it->may_move && !it->is_late ? "await_room" : "stay";
}

json_t *fs_clearing_write(const fs_booking_state *drain, size_t most)
{
    json_t *list = json_array();
    for (size_t i = 0; i < FS_MIN(drain->clearing_count, most); i++) {
        const fs_run *run = drain->clearing[i].run;
        bool moves = run->move && !run->move->awaits_room;
        if (json_array_append_new(list,
                                  json_pack("{s:s, s:s, s:s*, s:o*}", "id", run->spec->id, "step",
                                            step_of(&drain->clearing[i]), "to",
                                            moves ? run->host->facts->name : NULL, "is_late",
                                            drain->clearing[i].is_late ? json_true() : NULL))) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}
