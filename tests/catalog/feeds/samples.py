"""Small feeds of each kind, and a loopback server to publish them."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.sax.saxutils import escape
from zlib import crc32

PRODUCTS = [
    {
        "id": "kayak-red",
        "title": "Kayak, red & white",
        "description": "<p>Stable on <b>lakes</b></p>",
        "link": "https://boats.example/kayak",
        "image_link": "https://boats.example/kayak.jpg",
        "availability": "in_stock",
        "price": "1499.00 EUR",
        "sale_price": "1299.50 EUR",
        "item_group_id": "kayak",
        "product_type": "Boats>Kayaks",
        "brand": "Fjäll",
        "color": "red/white",
        "cost_of_goods_sold": "700.00 EUR",
    },
    {"id": "oar", "title": "Oar", "availability": "out of stock", "price": "20 EUR", "sale_price": "0 EUR"},
    {"id": "007", "title": "Vest", "availability": "preorder", "price": "35.00 EUR", "custom_label_0": "new"},
]

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Product Category,Type,Tags,Published,Option1 Name,Option1 Value,Option2 Name,\
Option2 Value,Variant SKU,Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy,\
Variant Price,Variant Compare At Price,Image Src,Variant Image,Cost per item,Status
cap,Cap,"<p>Wool,
warm</p>",Nord,Apparel > Hats,Hat,"winter, wool",TRUE,Size,S,Colour,Grey,,\
shopify,3,deny,19.50,25.00,c.jpg,,7,active
cap,,,,,,,,,M,,Grey,,shopify,0,deny,19.50,,c2.jpg,m.jpg,7,
cap,,,,,,,,,L,,Grey,'0042,shopify,-2,continue,21.00,,,,7,
cap,,,,,,,,,,,,,,,,,,c3.jpg,,,
mitt,Mitt,,Nord,Uncategorized,Gloves,,TRUE,Title,Default Title,,,,,0,deny,9.00,,,,,active
sock,Sock,,Nord,,,,TRUE,Size,S,,,SOCK-S,,,deny,5.00,,,,,draft
sock,,,,,,,,,M,,,SOCK-M,,,deny,5.00,,,,,
belt,Belt,,Nord,,,,FALSE,Title,Default Title,,,BELT,,,deny,12.00,,,,,active
"""

WOOCOMMERCE = r"""ID,Type,SKU,Name,Published,"Visibility in catalog","Short description",Description,"Date sale price starts","Date sale price ends","In stock?","Sale price","Regular price",Categories,Tags,Images,Parent,"Attribute 1 name","Attribute 1 value(s)","Attribute 1 visible","Meta: _margin"
11,variation,,"Pot - Small",1,visible,,,,,1,,10,,,,id:10,Size,Small,,
10,variable,,Pot,1,visible,Cast iron.,<p>Heavy.</p>\n<p>Lasts.</p>,,,1,,,"Kitchen > Pots &amp; pans, Gifts\, small",iron,"p.jpg, q.jpg",,Size,"Small, Large",1,0.4
12,variation,POT-L,"Pot - Large",1,visible,,,,,0,15,20,,,l.jpg,id:10,Size,Large,,
20,variable,PAN,Pan,1,hidden,,,,,1,,,Kitchen,,,,,,,
21,"variation, virtual",PAN-1,"Pan - One",1,visible,,,,,1,,8,,,,PAN,,,,
30,simple,LID,Lid,1,search,,,"2020-01-01 0:00:00","2020-02-01 23:59:59",backorder,2,4.50,,,,,,,,
31,simple,CUP,Cup,'-1,visible,,,,,1,,3,,,,,,,,
32,simple,JUG,Jug,2,visible,,,,,1,,3,,,,,,,,
"""  # noqa: E501

RSS = """
<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:m="http://search.yahoo.com/mrss/" xmlns:dc="http://purl.org/dc/elements/1.1/">
<channel><title>Harbour Post</title><image><title>Logo</title><url>logo.png</url></image>
<item><title>Ferry&amp;#8217;s back &lt;soon&gt;</title><link>https://post.example/ferry</link>
  <guid isPermaLink="false">n1</guid><pubDate>Tue, 05 Mar 2024 08:30:00 EST</pubDate>
  <category>Local</category><category><![CDATA[Travel]]></category><dc:creator>Ada Berg</dc:creator>
  <description><![CDATA[<img src="x.png"><p>It sails&nbsp;again.</p>]]></description>
  <enclosure url="https://post.example/talk.mp3" type="audio/mpeg"/>
  <m:group><m:content url="https://post.example/ferry.jpg"/></m:group></item>
<item><title>No guid</title><link>https://post.example/two</link></item>
<item><title>No link</title><guid>https://post.example/three</guid></item>
</channel></rss>
"""

ATOM = """<feed xmlns="http://www.w3.org/2005/Atom" xml:base="https://blog.example/posts/"><id>urn:blog</id>
<entry><id>urn:1</id><title type="html">Less &lt;em&gt;is&lt;/em&gt; more</title>
  <link rel="edit" href="/edit/1"/><link href="less"/><link rel="enclosure" type="image/png" href="/1.png"/>
  <updated>2024-03-06T00:00:00Z</updated><published>2024-03-05T10:00:00+01:00</published>
  <author><name>Ola</name><email>ola@blog.example</email></author><category term="t1" label="Design"/>
  <content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml"><p>One</p><p>two</p></div></content></entry>
<entry><id>urn:2</id><title>On &lt;b&gt;</title><updated>2024-03-07T00:00:00Z</updated>
  <summary>Use &lt;b&gt; less</summary></entry>
</feed>
"""


def merchant_table(products):
    columns = list({name: None for product in products for name in product})
    rows = [columns, *([product.get(name, "") for name in columns] for product in products)]
    return "".join("\t".join(row) + "\n" for row in rows)


def merchant_xml(products, item="item"):
    items = "".join(
        f"<{item}>{''.join(f'<g:{k}>{escape(v)}</g:{k}>' for k, v in product.items())}</{item}>\n"
        for product in products
    )
    google = 'xmlns:g="http://base.google.com/ns/1.0"'
    if item == "entry":
        return f'<feed xmlns="http://www.w3.org/2005/Atom" {google}>\n{items}</feed>\n'
    return f"<rss {google}><channel>\n{items}</channel></rss>\n"


def shop(name, numbers, **prices):
    """`p3="5"` gives the third product another price."""
    return merchant_table(
        [
            {"id": f"{name}{n}", "link": f"/{n}", "price": prices.get(f"p{n}", "10.00 EUR"), "brand": name}
            for n in numbers
        ]
    )


class _Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        body = site.body.encode() if isinstance(site.body, str) else site.body
        tag = f'"{crc32(body)}"'
        status = 304 if site.status == 200 and self.headers["If-None-Match"] == tag else site.status
        site.asked.append((status, self.headers))
        if site.hangs:
            site.stopping.wait()
            return
        self.send_response(status)
        for name, value in {"ETag": tag, "Content-Length": len(body), **site.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if status == 304 else body)

    def log_message(self, *_):
        pass


@contextmanager
def published(body):
    """Change its `body`, `status`, `headers` or `hangs` at any time."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Publisher) as site:
        site.body, site.status, site.headers, site.hangs, site.asked = body, 200, {}, False, []
        site.url, site.stopping = f"http://127.0.0.1:{site.server_port}/feed", threading.Event()
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            yield site
        finally:
            site.stopping.set()
            site.shutdown()
