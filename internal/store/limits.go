package store

import (
	"strconv"
	"time"
)

// Rate counts one hit against a limit of n in any window, exactly and in constant time. When the
// limit is reached it counts nothing and returns how long to wait.
func (tx *Tx) Rate(key string, n int64, window time.Duration, now time.Time) (wait time.Duration, err error) {
	if n <= 0 {
		return window, nil
	}
	name, expires := short(strconv.FormatInt(int64(window), 36)+" "+key), now.Add(window)
	// Hits are numbered, and taking a number locks the key. Only the hit n before this one matters.
	this, err := one(tx.db, itself[int64], `insert into rates values ($1, 1, $2)
		on conflict (name) do update set n = rates.n + 1, expires = $2 returning n`, name, expires)
	if err != nil {
		return 0, err
	}
	free, err := orZero(one(tx.db, itself[time.Time], "select expires from hits where name = $1 and n = $2", name, this-n))
	if err != nil {
		return 0, err
	}
	if free.After(now) {
		return free.Sub(now), tx.exec("update rates set n = n - 1 where name = $1", name)
	}
	if err := tx.exec("delete from hits where name = $1 and n = $2", name, this-n); err != nil {
		return 0, err
	}
	return 0, tx.exec("insert into hits values ($1, $2, $3) on conflict (name, n) do update set expires = $3", name, this, expires)
}

// Charge adds n to a counter unless that would take it past limit. It returns the total either way.
func (tx *Tx) Charge(key string, n, limit int64) (total int64, ok bool, err error) {
	if n <= limit {
		totals, err := list(tx.db, itself[int64], `insert into counters values ($1, $2)
			on conflict (name) do update set total = counters.total + $2 where counters.total <= $3 returning total`, short(key), n, limit-n)
		if err != nil {
			return 0, false, err
		}
		if len(totals) > 0 {
			return totals[0], true, nil
		}
	}
	total, err = tx.Counter(key)
	return total, false, err
}

// Adjust adds n, which may be negative, to a counter whatever its limit, and returns the total.
// With 0 it reads the counter and locks it until the transaction ends.
func (tx *Tx) Adjust(key string, n int64) (int64, error) {
	return one(tx.db, itself[int64], `insert into counters values ($1, $2)
		on conflict (name) do update set total = counters.total + $2 returning total`, short(key), n)
}

// Counter returns a counter's total, which starts at 0.
func (v View) Counter(key string) (int64, error) {
	return orZero(one(v.db, itself[int64], "select total from counters where name = $1", short(key)))
}
