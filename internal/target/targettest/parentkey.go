package targettest

import (
	"github.com/stretchr/testify/assert"

	"github.com/tidings/tidings/internal/target"
)

func changedParentKey(r *sqlFixture) {
	r.given(`CREATE TABLE buyer (id int PRIMARY KEY, mail varchar(20) NOT NULL UNIQUE);
		CREATE TABLE loan (id int PRIMARY KEY, buyer int NOT NULL, FOREIGN KEY (buyer) REFERENCES buyer (id));
		CREATE TABLE cart (id int PRIMARY KEY, buyer int NOT NULL, FOREIGN KEY (buyer) REFERENCES buyer (id) ON DELETE CASCADE);
		CREATE TABLE item (id int PRIMARY KEY, cart int NOT NULL, FOREIGN KEY (cart) REFERENCES cart (id) ON DELETE CASCADE)`)
	r.write(r.upsert("buyer id mail", row("1", "a"), row("2", "b"), row("3", "c")),
		r.upsert("loan id buyer", row("1", "1"), row("3", "3")),
		r.upsert("cart id buyer", row("2", "2")), r.upsert("item id cart", row("2", "2")))

	// The third buyer's loan does not move, so that buyer stays as it is.
	refusals := r.try(r.upsert("buyer id mail", row("11", "a"), row("12", "b"), row("13", "c")),
		r.to(target.Delete, "buyer id", row("1"), row("2"), row("3")),
		r.upsert("loan id buyer", row("1", "11")), r.upsert("cart id buyer", row("2", "12")))
	assert.Equal(r, "0/2! 1/2!", summarize(refusals))
	r.requireRows("c", "SELECT mail FROM buyer WHERE id < 10")
	r.requireRows("11|a", "SELECT buyer.id, mail FROM loan JOIN buyer ON buyer.id = loan.buyer WHERE loan.id = 1")
	r.requireRows("2|12", "SELECT item.id, buyer FROM item JOIN cart ON cart.id = item.cart")
}
