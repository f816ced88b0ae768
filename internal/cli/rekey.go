package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tidings/tidings/internal/site"
)

func (a *app) rekey() *cobra.Command {
	return &cobra.Command{
		Use: "rekey", Short: "Encrypt the revisions for this machine's key alone", Args: cobra.NoArgs,
		Long: "A revision is encrypted for every key that has applied the site. Rekey drops the others, as after a leak.\n" +
			"Each other machine then needs a copy of this key, or its own apply.",
		Example: "  rm ~/.config/tidings/key && tidings apply && tidings rekey   # replace a key",
		RunE: a.onOnlySite(applied, func(ctx context.Context, s *site.Site, _ []string) error {
			key, err := s.Store.Revisions().ForgetOtherKeys(ctx)
			if err != nil {
				return err
			}
			a.say("Revision %d and later ones are encrypted for %s alone.", s.Revision.Number, key.Path)
			return nil
		}),
	}
}
