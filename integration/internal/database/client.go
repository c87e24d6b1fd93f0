package database

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

const (
	writeEvery   = 20 * time.Millisecond
	queryTimeout = 10 * time.Second
)

func (c *Cluster) connect(ctx context.Context, ip string) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig("user=postgres dbname=postgres port=5432 sslmode=disable connect_timeout=2 host=" + ip)
	if err != nil {
		return nil, err
	}
	config.DialFunc = c.lab.Dial
	return pgconn.ConnectConfig(ctx, config)
}

// query returns the first column of a statement's result, from the server at ip.
func (c *Cluster) query(ctx context.Context, ip, sql string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := c.connect(ctx, ip)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	result := conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	var column []string
	for _, row := range result.Rows {
		column = append(column, string(row[0]))
	}
	return column, result.Err
}

// Idle opens a session on an instance and leaves it idle, as a connection pool
// does. A smart shutdown waits for it.
func (c *Cluster) Idle(t testing.TB, instance string) {
	t.Helper()
	node.Eventually(t, instance+" takes a connection", func() error {
		var pod struct{ Status struct{ PodIP string } }
		if err := c.lab.Client.Get(t.Context(), rig.PodPath(Namespace, instance), &pod); err != nil {
			return err
		}
		if pod.Status.PodIP == "" {
			return fmt.Errorf("%s has no address", instance)
		}
		conn, err := c.connect(t.Context(), pod.Status.PodIP)
		if err == nil {
			t.Cleanup(func() { _ = conn.Conn().Close() })
		}
		return err
	})
}

// Writer inserts numbered rows through the cluster's read-write Service, and
// connects again whenever it must.
type Writer struct {
	cluster *Cluster

	mu           sync.Mutex
	acknowledged []int
	err          error
}

// StartWriter returns once the first row is in. It writes until the test ends.
func (c *Cluster) StartWriter(t testing.TB) *Writer {
	t.Helper()
	node.Eventually(t, "the table is made", func() error {
		_, err := c.query(t.Context(), c.address, "CREATE TABLE IF NOT EXISTS written (id integer PRIMARY KEY)")
		return err
	})
	w := &Writer{cluster: c}
	var writing sync.WaitGroup
	writing.Go(func() { w.write(t.Context()) })
	t.Cleanup(writing.Wait)
	w.WaitServing(t)
	return w
}

func (w *Writer) write(ctx context.Context) {
	for id := 1; ctx.Err() == nil; time.Sleep(10 * writeEvery) {
		conn, err := w.cluster.connect(ctx, w.cluster.address)
		for ; err == nil; time.Sleep(writeEvery) {
			// A row whose answer was lost may or may not be there, so its number is not used again.
			id++
			insert, cancel := context.WithTimeout(ctx, queryTimeout)
			_, err = conn.Exec(insert, fmt.Sprintf("INSERT INTO written VALUES (%d)", id)).ReadAll()
			cancel()
			if err == nil {
				w.mu.Lock()
				w.acknowledged = append(w.acknowledged, id)
				w.mu.Unlock()
			}
		}
		if conn != nil {
			_ = conn.Conn().Close()
		}
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
	}
}

func (w *Writer) progress() (acknowledged []int, lastErr error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clip(w.acknowledged), w.err
}

// WaitServing waits until one more row is acknowledged.
func (w *Writer) WaitServing(t testing.TB) {
	t.Helper()
	before, _ := w.progress()
	node.Eventually(t, "the database takes writes", func() error {
		if now, err := w.progress(); len(now) == len(before) {
			return fmt.Errorf("none was acknowledged; the last failure was: %w", err)
		}
		return nil
	})
}

// CheckRows fails the test if an acknowledged row is missing, and returns how many there are.
func (w *Writer) CheckRows(t testing.TB) int {
	t.Helper()
	acknowledged, _ := w.progress()
	var rows []string
	node.Eventually(t, "the rows are read", func() (err error) {
		rows, err = w.cluster.query(t.Context(), w.cluster.address, "SELECT id FROM written")
		return err
	})
	stored := map[string]bool{}
	for _, id := range rows {
		stored[id] = true
	}
	lost := slices.DeleteFunc(slices.Clone(acknowledged), func(id int) bool { return stored[strconv.Itoa(id)] })
	if len(lost) > 0 {
		t.Errorf("%d of %d acknowledged rows are lost, the first being %d", len(lost), len(acknowledged), lost[0])
	}
	return len(acknowledged)
}
