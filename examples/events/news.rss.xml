<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:dc="http://purl.org/dc/elements/1.1/">
  <channel>
    <title>Example News</title>
    <link>https://news.example/</link>
    <description>Sample data. None of this happened.</description>
    <language>en</language>
    <item>
      <title>Strong earthquake shakes central Chile</title>
      <link>https://news.example/2026/03/14/chile-earthquake</link>
      <guid isPermaLink="false">news-example-1042</guid>
      <pubDate>Sat, 14 Mar 2026 10:05:00 GMT</pubDate>
      <dc:creator>World desk</dc:creator>
      <category>Earthquakes</category>
      <category>Chile</category>
      <description><![CDATA[<p>A quake of magnitude <b>6.8</b> struck off the coast on Saturday.</p>]]></description>
    </item>
    <item>
      <title>More firms switch to electronic invoices</title>
      <link>https://news.example/2026/03/13/electronic-invoices</link>
      <guid isPermaLink="false">news-example-1041</guid>
      <pubDate>Fri, 13 Mar 2026 16:30:00 +0100</pubDate>
      <dc:creator>Business desk</dc:creator>
      <category>Business</category>
      <description>Suppliers are giving up paper, in two rival formats.</description>
    </item>
  </channel>
</rss>
