package redis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tidings/tidings/internal/target"
)

// checkEviction refuses a server that may drop rows or the ledger. The volatile policies evict only keys
// that expire, and tidings gives none an expiry. The policy matters even while maxmemory is zero, since that can be set at any time.
func (t *Target) checkEviction(ctx context.Context) error {
	reported, err := t.reportedPolicy(ctx)
	if err != nil {
		return err
	}
	policy := cmp.Or(reported, t.statedPolicy)
	switch {
	case policy == "":
		return target.UnfitError("the server does not tell its maxmemory-policy, so it may evict rows unnoticed; " +
			"allow the user INFO (ACL SETUSER name +info), or look the policy up and add it to the URL: ?maxmemory_policy=noeviction")
	case policy != "noeviction" && !strings.HasPrefix(policy, "volatile-"):
		return target.UnfitError(fmt.Sprintf("the server's maxmemory-policy is %s, which evicts rows unnoticed; "+
			`set it to noeviction or volatile-lru, then restore any that are gone with "tidings verify --repair"`, policy))
	}
	return nil
}

// reportedPolicy returns "" if the server will not tell. INFO goes first, since managed servers disable CONFIG.
func (t *Target) reportedPolicy(ctx context.Context) (string, error) {
	info, err := t.client.Info(ctx, "memory").Result()
	if err != nil && !isDenied(err) {
		return "", err
	}
	for line := range strings.Lines(info) {
		if policy, found := strings.CutPrefix(line, "maxmemory_policy:"); found {
			return strings.TrimSpace(policy), nil
		}
	}
	settings, err := t.client.ConfigGet(ctx, "maxmemory-policy").Result()
	if err != nil && !isDenied(err) {
		return "", err
	}
	return settings["maxmemory-policy"], nil
}

// isDenied tells a command that is forbidden or disabled from an outage.
func isDenied(err error) bool {
	answer, answered := errors.AsType[redis.Error](err)
	return answered && (strings.HasPrefix(answer.Error(), "NOPERM") || strings.HasPrefix(answer.Error(), "ERR "))
}
