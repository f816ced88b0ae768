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

func changedKeyOfReferredValue(r *sqlFixture) {
	r.given(`CREATE TABLE land (zone int, id int, code varchar(5) NOT NULL UNIQUE, name varchar(9), PRIMARY KEY (zone, id));
		CREATE TABLE town (id int PRIMARY KEY, land varchar(5), FOREIGN KEY (land) REFERENCES land (code) ON DELETE CASCADE)`)
	put := func(zone, id, name string) target.Write {
		w := r.upsert("land zone id code name", row(zone, id, "fr", name))
		w.KeyLen = 2
		return w
	}
	r.write(put("1", "2", "old"), r.upsert("town id land", row("1", "fr")))

	remove := r.to(target.Delete, "land zone id", row("1", "2"))
	remove.KeyLen = 2
	r.write(put("3", "4", "new"), remove)
	r.requireRows("3|4|new|1", "SELECT zone, land.id, name, town.id FROM land LEFT JOIN town ON town.land = code")
}

func changedKeyBeforeChildren(r *sqlFixture) {
	r.given(`CREATE TABLE boss (id int PRIMARY KEY);
		CREATE TABLE shop (id int PRIMARY KEY, boss int NOT NULL UNIQUE, FOREIGN KEY (boss) REFERENCES boss (id));
		CREATE TABLE stock (id int PRIMARY KEY, shop int NOT NULL, FOREIGN KEY (shop) REFERENCES shop (id) ON UPDATE CASCADE)`)
	r.write(r.upsert("boss id", row("1")), r.upsert("shop id boss", row("1", "1")), r.upsert("stock id shop", row("1", "1"), row("2", "1")))

	// The second row of stock comes in a later batch, and the third is new.
	r.write(r.upsert("shop id boss", row("11", "1")), r.to(target.Delete, "shop id", row("1")),
		r.upsert("stock id shop", row("1", "11"), row("3", "11")))
	r.requireRows("11|1", "SELECT id, boss FROM shop")
	r.requireRows("3", "SELECT count(*) FROM stock WHERE shop = 11")
}

// A parent that is deleted and made anew looks like a changed key. Its deleted children must not live on under the new one.
func replacedParent(r *sqlFixture) {
	r.given(`CREATE TABLE member (id int PRIMARY KEY, mail varchar(20) NOT NULL UNIQUE);
		CREATE TABLE badge (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES member (id) ON UPDATE CASCADE ON DELETE CASCADE)`)
	r.write(r.upsert("member id mail", row("1", "a")), r.upsert("badge id", row("1")))

	r.write(r.upsert("member id mail", row("2", "a")),
		r.to(target.Delete, "member id", row("1")), r.to(target.Delete, "badge id", row("1")))
	r.requireRows("2", "SELECT id FROM member")
	r.requireRows("0", "SELECT count(*) FROM badge")
}
